/** What a call throws. The message names the cause. */
export class QuothError extends Error {
  readonly status?: number;
  readonly code?: string;
  readonly details?: unknown;
  readonly requestId?: string;

  constructor(
    message: string,
    facts: Partial<Pick<QuothError, "status" | "code" | "details" | "requestId" | "cause">> = {},
  ) {
    super(message, { cause: facts.cause });
    this.name = new.target.name;
    this.status = facts.status;
    this.code = facts.code;
    this.details = facts.details;
    this.requestId = facts.requestId;
  }
}

export class InvalidArgument extends QuothError {}
export class Unauthenticated extends QuothError {}
export class PermissionDenied extends QuothError {}
export class NotFound extends QuothError {}
export class Conflict extends QuothError {}
export class TooLarge extends QuothError {}
export class RateLimited extends QuothError {}
/** The service's chat model failed, or did not answer in time. */
export class ModelError extends QuothError {}
export class Unavailable extends QuothError {}
/** No answer came. A write that is not safe to repeat may or may not have happened. */
export class ConnectionFailed extends Unavailable {}
