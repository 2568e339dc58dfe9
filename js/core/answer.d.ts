export class Answer<Chunk> {
  constructor(onCancel: () => void, signal?: AbortSignal | null);
  readonly ended: Promise<void>;
  add(chunks: Chunk[]): void;
  end(failure?: { reason: unknown } | null): void;
  [Symbol.asyncIterator](): AsyncGenerator<Chunk, void, void>;
}
