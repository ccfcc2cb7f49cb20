// Left alone, the collector lets a report's garbage grow to ten times what is live.

/** Of both threads together. Below it, collecting would only take time. */
const TIGHT_BYTES = 240e6;
/** In calls analysed. A collection takes as long as a few hundred. */
const CHECK_EVERY = 1000;

/** Replaying a call takes about this many times the time and memory of analysing it. */
export const REPLAY_EFFORT = 10;

let sinceCheck = 0;

/** Takes the work that has been done, and now and then frees its garbage if the process is large. */
export function collectAfter(effort: number): void {
  sinceCheck += effort;
  if (sinceCheck < CHECK_EVERY) return;
  sinceCheck = 0;
  if (process.memoryUsage.rss() > TIGHT_BYTES) Bun.gc(true);
}
