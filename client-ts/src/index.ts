/** The TypeScript client of Quoth, a memory service for LLM agents. */

export { Quoth } from "./client.js";
export * from "./errors.js";
export type { CallOptions, QuothOptions } from "./transport.js";
export type { Arguments, Result, Schemas } from "./types.js";
