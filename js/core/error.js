export class PlaitError extends Error {
  constructor({ kind, message, status = 500, field = null, code = null }, options) {
    super(message, options);
    Object.assign(this, { name: "PlaitError", kind, status, field, code });
  }
}
