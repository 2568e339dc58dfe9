export type ErrorKind =
  | "usage" // An option or an argument is wrong, or the call is out of place.
  | "request" // This request cannot be served. Others are unaffected.
  | "overloaded" // Other answers held the memory that this one needed.
  | "does_not_fit" // The message has the memory plan, and the cures.
  | "file" // A source's read threw. `cause` is what it threw.
  | "download" // The model was not found, or did not arrive.
  | "storage" // The store is full or missing.
  | "engine" // It is closed, has crashed, or has lost its device.
  | "other"; // Such as a damaged or unsupported model.

export class PlaitError extends Error {
  constructor(
    fields: {
      kind: ErrorKind;
      message: string;
      status?: number;
      field?: string | null;
      code?: string | null;
    },
    options?: { cause?: unknown },
  );
  kind: ErrorKind;
  /** The server would answer with this HTTP status. */
  status: number;
  /** These two are OpenAI's `param` and `code`. */
  field: string | null;
  code: string | null;
}
