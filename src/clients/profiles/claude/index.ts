import { asFields } from "../../../core/fields.ts";
import { BEDROCK, refuseUntrustedAws, settingsVariables } from "../../clouds.ts";
import { findOption, lastValue, takeOption } from "../../command-line.ts";
import { environmentLayer, envSection, type Layer, merge, readLayer } from "../../config/layers.ts";
import { type Compaction, type Profile, SERVER_NAME } from "../../profile.ts";
import { claudePins, holdForSessions, TOOL } from "./pins.ts";
import { findClaudeBypass, REMOTE_CONTROL, refuse, routeClaude } from "./routing.ts";
import {
  claudeSettingsFile,
  claudeStateFile,
  givenSettings,
  hasSubscription,
  isTrusted,
  managedFiles,
  settingsFiles,
} from "./settings.ts";
import { statusSettings } from "./status-line.ts";
import { findForeignCa } from "./trust.ts";

/** It compacts this far below the window that it is given. */
export const COMPACTION_MARGIN = 33_000;
const WINDOW_VARIABLE = "CLAUDE_CODE_AUTO_COMPACT_WINDOW";
const COMPACTION_VARIABLES = [
  WINDOW_VARIABLE,
  "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",
  "DISABLE_AUTO_COMPACT",
  "DISABLE_COMPACT",
];

const compaction: Compaction = {
  provider: "anthropic",
  model: "claude-opus-5-6",
  defaultTokens: 400_000 - COMPACTION_MARGIN,
  leastTokens: 150_000,
  keptTokens: 20_000,
  lostTokens: 90_000,
  usual: { startTokens: 37_000, growthTokens: 1700, coldShare: 0.03 },
  findUserSetting({ args, env, cwd }) {
    if (findOption(args, "--autocompact")) return "--autocompact";
    const files = cwd ? settingsFiles({ args, env, cwd }) : [claudeSettingsFile(env), claudeStateFile(env)];
    const given = givenSettings(lastValue(args, "--settings") ?? "{}", cwd ?? ".");
    const layers = [given, ...[...managedFiles(), ...files].map((file) => readLayer(file))];
    const setsVariable = ({ values }: Layer): boolean => COMPACTION_VARIABLES.some((name) => values[name]);
    // `/autocompact` saves its window among one model's settings.
    const setsKey = ({ values }: Layer): boolean =>
      values.autoCompactEnabled === false ||
      [values, ...Object.values(asFields(values.modelSettings))].some((each) => asFields(each).autoCompactWindow);
    return (layers.find(setsKey) ?? [...layers.map(envSection), environmentLayer(env)].find(setsVariable))?.source;
  },
  switches: (tokens) => ({ env: { [WINDOW_VARIABLE]: String(tokens + COMPACTION_MARGIN) } }),
  // The setting, as a variable would overrule a project's own.
  pin: (env, tokens) => ({
    file: claudeSettingsFile(env),
    path: ["autoCompactWindow"],
    value: tokens + COMPACTION_MARGIN,
  }),
};

export const claude: Profile = {
  npmPackage: "@anthropic-ai/claude-code",
  commandLine: {
    housekeeping: "auth config doctor install mcp plugin plugins purge setup-token update upgrade",
    flags: `-p --print -c --continue --fork-session --verbose --bare --brief --chrome --no-chrome --ide --tmux --safe-mode
      --restricted --dangerously-skip-permissions --allow-dangerously-skip-permissions --allow-account-switch
      --ax-screen-reader --disable-slash-commands --exclude-dynamic-system-prompt-sections --forward-subagent-text
      --include-hook-events --include-partial-messages --replay-user-messages --strict-mcp-config`,
    lists:
      "--add-dir --allowedTools --allowed-tools --disallowedTools --disallowed-tools --betas --file --mcp-config --tools",
    once: `-p --print -c --continue -r --resume --fork-session --session-id --from-pr --teleport --file --input-format
      --replay-user-messages`,
    sessionHeader: "x-claude-code-session-id",
    print: ["-p", "--print"],
    resume: ({ id, options, prompt }) => [...prompt, ...options, ...(id ? ["--resume", id] : ["--continue"])],
  },

  isSubscribed: hasSubscription,
  compaction,
  longCache: { env: { ENABLE_PROMPT_CACHING_1H: "1" } },
  dropServer: (name) => ({ args: [`--disallowedTools=mcp__${name}`] }),

  launch(run) {
    const detached = findOption(run.args, "--bg", "--background", "--cloud", "--desktop");
    if (detached) throw refuse(`${detached} runs the session outside this command`, `Leave out ${detached}.`);
    if (findOption(run.args, "--remote-control")) run.notice(REMOTE_CONTROL);
    // Only the last --settings counts, so the user's is merged with ours, in a file because it can hold a key.
    const { values, rest } = takeOption(run.args, "--settings");
    const own = givenSettings(values.at(-1) ?? "{}", run.cwd);
    const files = settingsFiles(run).map((file) => readLayer(file));
    const env = routeClaude(run, [own, ...files]);
    if (env[BEDROCK.variable] && !isTrusted(run)) {
      const usersOwn = [claudeSettingsFile(run.env), claudeStateFile(run.env)];
      refuseUntrustedAws(files.filter(({ source }) => !usersOwn.includes(source)).map(settingsVariables));
    }
    const status = run.showsStatus && !findOption(run.args, "-p", "--print") ? statusSettings(own, files) : {};
    const options = [
      `--settings=${run.scratchFile("settings.json", JSON.stringify(merge(own.values, { env }, status)))}`,
    ];
    if (run.dropsEnabledServer()) options.push(`--disallowedTools=mcp__${SERVER_NAME}`);
    if (run.retrieveServer) {
      const mcpServers = { [SERVER_NAME]: { ...run.retrieveServer, alwaysLoad: true } };
      options.push(
        `--mcp-config=${run.scratchFile("mcp.json", JSON.stringify({ mcpServers }))}`,
        `--allowedTools=${TOOL}`,
      );
    }
    return { args: [...options, ...rest], env };
  },

  findBypass: findClaudeBypass,
  usesTls: (env) => !findForeignCa(env),
  pins: claudePins,
  hold: holdForSessions,
};
