// Caveman's status line and warnings in Claude Code's screen. A status line of the user's own is never replaced.
import type { Fields } from "../../../core/fields.ts";
import { findValue, type Layer, readLayer } from "../../config/layers.ts";
import type { Pin } from "../../config/pins.ts";
import { isOwnSetting, statusLineSetting, WARNING_EVENTS, warningHook } from "../../hooks.ts";
import { managedFiles } from "./settings.ts";

/** Whether one of these settings, or a managed one, has a status line that is not Caveman's. */
function hasOwnStatusLine(settings: Layer[]): boolean {
  const layers = [...managedFiles().map((file) => readLayer(file)), ...settings];
  return layers.some(({ values }) => values.statusLine !== undefined && !isOwnSetting(values.statusLine));
}

/** What to lay over the user's `--settings`. Hooks in the other `files` run as well. */
export function statusSettings(given: Layer, files: Layer[]): Fields {
  const hooks = WARNING_EVENTS.map((event) => [
    event,
    [findValue([given], "hooks", event) ?? [], { hooks: [warningHook()] }].flat(),
  ]);
  const statusLine = hasOwnStatusLine([given, ...files]) ? {} : { statusLine: statusLineSetting() };
  return { hooks: Object.fromEntries(hooks), ...statusLine };
}

/** A project's own status line takes the place of this one by itself. */
export function statusLinePins(file: string): Pin[] {
  return hasOwnStatusLine([readLayer(file)]) ? [] : [{ file, path: ["statusLine"], value: statusLineSetting() }];
}
