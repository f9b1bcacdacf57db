import * as errors from "./errors.js";

const BY_STATUS: Record<number, typeof errors.QuothError> = {
  400: errors.InvalidArgument,
  401: errors.Unauthenticated,
  403: errors.PermissionDenied,
  404: errors.NotFound,
  409: errors.Conflict,
  413: errors.TooLarge,
  422: errors.InvalidArgument,
  429: errors.RateLimited,
  502: errors.ModelError,
  503: errors.Unavailable,
  504: errors.ModelError,
};

export type ErrorBody = { error?: { message?: string; code?: string; details?: unknown } } | null;

export function failureFrom(status: number, body: ErrorBody, requestId?: string): errors.QuothError {
  const Kind = BY_STATUS[status] ?? errors.QuothError;
  if (typeof body?.error?.message === "string") {
    return new Kind(body.error.message, { status, code: body.error.code, details: body.error.details, requestId });
  }
  // An answer without Quoth's error body comes from a gateway in front of it, whose 502 or 504 says nothing of a model.
  const GatewayKind = status === 502 || status === 504 ? errors.Unavailable : Kind;
  return new GatewayKind(`The server answered ${status}.`, { status, requestId });
}
