// One request's reply, or the chunks of its stream, from the steps to their reader.
export class Answer {
  #chunks = [];
  #hasEnded = false;
  #failure = null; // It is {reason}, since a signal's reason may be anything.
  #wake = () => {};
  #announceEnd;
  #onCancel;
  #signal;

  constructor(onCancel, signal) {
    this.#onCancel = onCancel;
    this.#signal = signal;
    const abort = () => this.#stop({ reason: signal.reason });
    this.ended = new Promise((resolve) => {
      this.#announceEnd = () => resolve(signal?.removeEventListener("abort", abort));
    });
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
  }

  add(chunks) {
    if (this.#hasEnded) return;
    this.#chunks.push(...chunks);
    this.#wake();
  }

  end(failure = null) {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#failure = failure;
    this.#announceEnd();
    this.#wake();
  }

  cancel() {
    this.#stop(null);
  }

  #stop(failure) {
    if (this.#hasEnded) return;
    this.#chunks = [];
    this.end(failure);
    this.#onCancel();
  }

  async *[Symbol.asyncIterator]() {
    try {
      while (this.#chunks.length > 0 || !this.#hasEnded) {
        this.#signal?.throwIfAborted(); // The engine may have finished long before a slow reader.
        if (this.#chunks.length > 0) yield this.#chunks.shift();
        else await new Promise((resolve) => (this.#wake = resolve));
      }
      if (this.#failure) throw this.#failure.reason;
    } finally {
      this.cancel();
    }
  }
}
