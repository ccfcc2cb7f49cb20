import type { ResponseReport, StreamPart } from "./language-model.ts";

/** `end` is called once: with nothing when the stream finished well, else with its error. */
type Watcher = {
  report: ResponseReport;
  signal: AbortSignal | undefined;
  end(failure?: { error: unknown }): Promise<void>;
};

/** After this long a stream is read whether or not its consumer asks. One that is dropped would never be settled. */
const READ_AHEAD_AFTER_MS = 5000;

/** The same parts, with what they say of the bill noted in `report`. */
export function watchStream(source: ReadableStream<StreamPart>, watcher: Watcher): ReadableStream<StreamPart> {
  const { report, signal } = watcher;
  const reader = source.getReader();
  let failure: { error: unknown } | undefined;
  let ended: Promise<void> | undefined;
  /** The parts that the consumer has not asked for yet. */
  const unread: Promise<StreamPart | undefined>[] = [];
  const timer = setTimeout(readAhead, READ_AHEAD_AFTER_MS);

  function end(): Promise<void> {
    clearTimeout(timer);
    signal?.removeEventListener("abort", aborted);
    ended ??= watcher.end(failure);
    return ended;
  }

  function fail(error: unknown): Promise<void> {
    failure ??= { error };
    return end();
  }

  const aborted = (): void => void fail(signal?.reason);

  function note(part: StreamPart): void {
    if (part.type === "response-metadata") {
      const { id = report.response?.id, modelId = report.response?.modelId } = part;
      report.response = { ...report.response, id, modelId };
    } else if (part.type === "tool-result" || part.type === "tool-call") report.content?.push(part);
    else if ("delta" in part) report.outputBytes = (report.outputBytes ?? 0) + Buffer.byteLength(String(part.delta));
    else if (part.type === "error") failure ??= { error: part.error };
    else if (part.type === "finish") {
      const { usage, finishReason, providerMetadata } = part;
      Object.assign(report, { usage, finishReason, providerMetadata });
    }
  }

  /** Nothing at the stream's end. */
  async function readPart(): Promise<StreamPart | undefined> {
    const { done, value } = await reader.read().catch(async (error: unknown) => {
      await fail(error);
      throw error;
    });
    if (done) return void (ended || (await fail(new Error("The model's stream ended before its finish part."))));
    note(value);
    // Before the framework has the part, since it may then save its state or make the next call at once.
    if (value.type === "finish") await end();
    return value;
  }

  async function readAhead(): Promise<void> {
    while (!ended) {
      const part = readPart();
      unread.push(part);
      await part.catch(() => {});
    }
  }

  // After an abort nobody may read on, and the call's reservation must not be held for ever.
  if (signal?.aborted) aborted();
  else signal?.addEventListener("abort", aborted);

  return new ReadableStream<StreamPart>(
    {
      async pull(controller) {
        const part = await (unread.shift() ?? readPart());
        if (part) controller.enqueue(part);
        else controller.close();
      },
      async cancel(reason) {
        await Promise.all([
          fail(reason ?? new DOMException("The stream was cancelled.", "AbortError")),
          reader.cancel(reason),
        ]);
      },
    },
    { highWaterMark: 0 },
  );
}
