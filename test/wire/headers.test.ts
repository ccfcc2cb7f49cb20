import { expect, test } from "bun:test";
import { readQuota } from "../../src/wire/headers.ts";

test("a ChatGPT quota window that is all zeros does not exist, and an unused one does", () => {
  const headers = new Headers({
    "x-codex-primary-used-percent": "0",
    "x-codex-primary-window-minutes": "10080",
    "x-codex-secondary-used-percent": "0",
    "x-codex-secondary-window-minutes": "0",
    "x-codex-secondary-reset-at": "",
  });

  expect(readQuota(headers)).toMatchObject([{ window: "7d", usedPercent: 0 }]);
});
