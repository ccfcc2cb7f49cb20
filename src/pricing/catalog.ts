import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import embedded from "../../catalog.json";
import { attempt } from "../core/error.ts";
import { ownEntry } from "../core/fields.ts";
import { cavemanHome } from "../core/paths.ts";
import type { Settings } from "../core/settings.ts";
import {
  type CatalogFile,
  cloudPremium,
  createModel,
  GOVCLOUD,
  type Model,
  scalePrices,
  splitName,
  undated,
  withOverride,
} from "./model.ts";
import { MAKERS, MODEL_MAKERS, PROVIDERS } from "./providers.ts";

export type Catalog = {
  /** The day on which the prices were collected. */
  date: string;
  /** By name, as any host spells it. A model that merely resembles a known one is unpriced. */
  find(provider: string, model: string): Model | undefined;
  /** Every model, the user's own included. */
  all(): Model[];
  /** The models that the user's settings add or change. */
  own: Model[];
};

const MAX_ID_LENGTH = 200;

const builtIn = embedded as unknown as CatalogFile;

export const BUILT_IN_DATE: string = builtIn.date;

/** Where `catalog update` puts newer prices. */
export const updatedCatalogPath = (): string => join(cavemanHome(), "catalog.json");

/** The built-in catalog, under the user's update for as long as that is the newer. */
function readCatalogFile(): CatalogFile {
  const path = updatedCatalogPath();
  const update = existsSync(path) ? attempt(() => JSON.parse(readFileSync(path, "utf8")) as CatalogFile) : undefined;
  if (!update || !(update.date > builtIn.date)) return builtIn;
  const aliases = Object.entries(builtIn.aliases).filter(([name]) => !ownEntry(update.models, name));
  return {
    date: update.date,
    models: { ...builtIn.models, ...update.models },
    aliases: { ...Object.fromEntries(aliases), ...update.aliases },
  };
}

/** A name, then the same without a context-size mark, then without a snapshot date too. */
function exactSpellings(name: string): string[] {
  const unmarked = name.replace(/\[1m\]$/i, "");
  return [name, unmarked, undated(unmarked)];
}

const firstFound = (names: string[], find: (name: string) => Model | undefined): Model | undefined =>
  names.values().map(find).find(Boolean);

/** A name without what hosts write differently: case, separators, the date, and the order of Claude's words. */
function fold(name: string): string {
  const plain = name.toLowerCase().replace(/\[1m\]$|@(?:default|latest)$/g, "");
  return undated(plain)
    .replace(/[._ ]/g, "-")
    .replace(/(claude-.*)-v\d$/, "$1")
    .replace(/claude-(\d(?:-\d)?)-([a-z]+)/, "claude-$2-$1");
}

/** Such as `us.anthropic.claude-haiku-4-5-20251001-v1:0`: perhaps a region, the maker, the model, perhaps a version. */
const BEDROCK_ID = /^(?:([a-z-]+)\.)?(anthropic|openai)\.(.+?)(?:-v\d(?::\d)?)?(?:\[1m\])?$/;

/** Unlike the regional premium, it applies to older models too. */
const GOVCLOUD_PREMIUM = 1.2;

const LOCAL_HOST = /^(?:ollama|llama[-_.]?cpp|lm[-_]?studio|(?:hosted_)?vllm|local)/i;

export function loadCatalog(settings: Pick<Settings, "models">): Catalog {
  const file = readCatalogFile();
  let namesByFold: Map<string, string> | undefined;

  function listed(name: string): Model | undefined {
    const canonical = ownEntry(file.aliases, name) ?? name;
    const entry = ownEntry(file.models, canonical);
    return entry && createModel(canonical, entry);
  }

  /** The catalog's own spelling of `provider/model`. A model wins over its dated snapshots. */
  function respell(name: string): string | undefined {
    namesByFold ??= new Map(
      [...Object.keys(file.aliases), ...Object.keys(file.models)]
        .sort((a, b) => b.length - a.length)
        .map((listed) => [fold(listed), listed]),
    );
    return namesByFold.get(fold(name));
  }

  const own = new Map<string, Model>();
  for (const [name, override] of Object.entries(settings.models)) {
    const canonical = file.aliases[name] ?? name;
    const model = withOverride(name, firstFound(exactSpellings(name), listed), override);
    own.set(canonical, { ...model, ...splitName(canonical) });
  }

  const named = (name: string): Model | undefined =>
    firstFound(exactSpellings(name), (exact) => own.get(file.aliases[exact] ?? exact) ?? listed(exact));

  const spelled = (name: string): Model | undefined => named(name) ?? named(respell(name) ?? "");

  function onBedrock(id: string): Model | undefined {
    const [, region, maker, name] = BEDROCK_ID.exec(id) ?? [];
    const model = name ? spelled(`${maker}/${name}`) : undefined;
    if (!model || region === "global") return model;
    const premium = region === GOVCLOUD ? GOVCLOUD_PREMIUM : cloudPremium(model);
    // GovCloud also serves ids that do not name it.
    const regions = { ...model.regions, [GOVCLOUD]: GOVCLOUD_PREMIUM / premium };
    return { ...(premium > 1 ? scalePrices(model, premium) : model), regions };
  }

  /**
   * A model under another host's name for it. Routers put prefixes before a name, as in `azure/gpt-5.5`, so each is
   * dropped in turn. What is left may be `provider/model`, a maker's own id, or an id that only one reseller uses.
   */
  function underOtherName(id: string): Model | undefined {
    if (LOCAL_HOST.test(id)) return undefined;
    const atMakers = MODEL_MAKERS.map((maker) => `${maker}/${id.replace(/^databricks-/, "")}`);
    const direct = spelled(id) ?? onBedrock(id) ?? firstFound(atMakers, spelled);
    if (direct || !id.includes("/")) return direct;
    const resold = Object.keys(PROVIDERS).flatMap((provider) => spelled(`${provider}/${id}`) ?? []);
    return resold.length === 1 ? resold[0] : underOtherName(splitName(id).id);
  }

  /** What a gateway may be serving: a model that the settings name, or any that the catalog has. */
  function behindGateway(id: string): Model | undefined {
    const spellings = exactSpellings(id);
    const mine = [...own].filter(([name, model]) => spellings.includes(name) || spellings.includes(model.id));
    const makers = MAKERS.map((maker) => (id.startsWith(`${maker}/`) ? id : `${maker}/${id}`));
    const exact = own.get(id) ?? firstFound(makers, named);
    if (exact || mine.length > 1) return exact;
    return mine[0]?.[1] ?? underOtherName(id);
  }

  function lookUp(provider: string, id: string): Model | undefined {
    const name = `${provider}/${id}`;
    if (id.length > MAX_ID_LENGTH) return undefined;
    if (MAKERS.includes(provider)) return named(name) ?? behindGateway(id);
    // A listed provider has prices of its own, which another's cannot stand for.
    return spelled(name) ?? (Object.hasOwn(PROVIDERS, provider) ? undefined : underOtherName(name));
  }

  const found = new Map<string, Model | undefined>();
  return {
    date: file.date,
    own: [...own.values()],
    find(provider, id) {
      const name = `${provider}/${id}`;
      if (!found.has(name)) found.set(name, lookUp(provider, id));
      return found.get(name);
    },
    all: () => [...new Set([...Object.keys(file.models), ...own.keys()])].map((name) => named(name) as Model),
  };
}
