import { PlaitError } from "../core/error.js";

export const usageError = (message: string) => new PlaitError({ kind: "usage", status: 400, message });

/** An error's message as a clause. Node's fetch() keeps the real reason in `cause`. */
export function clauseOf(error: unknown): string {
  const { message, cause } = Object(error) as { message?: string; cause?: { message?: string } };
  return (cause?.message || message || String(error)).replace(/\.$/, "");
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}
