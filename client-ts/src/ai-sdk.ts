/** Memory for the Vercel AI SDK: `wrapLanguageModel({ model, middleware: quothMemory({ userId }) })`. */

import type { LanguageModelMiddleware } from "ai";
import { Quoth } from "./client.js";
import { RateLimited, Unavailable } from "./errors.js";
import type { Arguments, Schemas } from "./types.js";

export interface MemoryOptions
  extends Pick<Arguments<"prepare_turn">, "sends" | "history" | "evidence_in" | "context"> {
  userId: string;
  /** Without it, the conversation is found from the history that is sent. */
  conversationId?: string;
  quoth?: Quoth;
}

type Fields = Record<string, unknown>;
type Part = Fields & { type: string };
type Turn = { prepared: Schemas["PreparedTurn"]; given: Fields[] };

export function quothMemory(options: MemoryOptions): LanguageModelMiddleware {
  const { userId, conversationId, quoth = new Quoth(), ...turnOptions } = options;
  const turns = new WeakMap<object, Turn>();

  async function commit(params: object, content: Part[]): Promise<void> {
    const { prepared, given } = turns.get(params) as Turn;
    const reply = { role: "assistant", content: content.flatMap(asPromptPart) };
    const messages = [...prepared.new.map((index) => given[index] as Fields), reply];
    try {
      await quoth.commitTurn(userId, { turn: prepared.turn, messages });
    } catch (error) {
      // Throwing would lose a reply that has been paid for. The next turn's history holds this turn, and stores it.
      if (!(error instanceof Unavailable || error instanceof RateLimited)) throw error;
      console.warn(`Quoth: the turn may not have been stored. ${error.message}`);
    }
  }

  return {
    specificationVersion: "v3",

    async transformParams({ params }) {
      const given = params.prompt;
      const request = { ...turnOptions, format: "ai_sdk" as const, messages: given, conversation_id: conversationId };
      const prepared = await quoth.prepareTurn(userId, request, { signal: params.abortSignal });
      // The caller's own message objects are reused, because their bytes and URLs do not survive the trip through JSON.
      const prompt = prepared.messages.map(
        (message, index) => given[prepared.sources[index] ?? -1] ?? withUrls(message),
      );
      const withMemory = { ...params, prompt: prompt as typeof given };
      turns.set(withMemory, { prepared, given });
      return withMemory;
    },

    async wrapGenerate({ doGenerate, params }) {
      const result = await doGenerate();
      if (result.finishReason.unified !== "error") await commit(params, result.content);
      return result;
    },

    async wrapStream({ doStream, params }) {
      const result = await doStream();
      const reply = new StreamedReply();
      const storing = new TransformStream({
        async transform(part, controller) {
          reply.take(part);
          if (part.type === "finish" && !reply.hasFailed) await commit(params, reply.parts);
          controller.enqueue(part);
        },
      });
      return { ...result, stream: result.stream.pipeThrough(storing) };
    },
  };
}

/** Joins the deltas of a stream into the parts that an unstreamed reply would have. */
class StreamedReply {
  readonly parts: Part[] = [];
  hasFailed = false;
  readonly #open = new Map<string, Part>();

  take(part: Part): void {
    const [, type, step] = /^(text|reasoning)-(start|delta|end)$/.exec(part.type) ?? [];
    if (type) {
      const key = `${type}:${part.id}`;
      const whole = this.#open.get(key) ?? { type, text: "" };
      if (!this.#open.has(key)) this.parts.push(whole);
      this.#open.set(key, whole);
      whole.text = `${whole.text}${part.delta ?? ""}`;
      whole.providerMetadata = part.providerMetadata ?? whole.providerMetadata;
      if (step === "end") this.#open.delete(key);
    } else if (part.type === "error" || (part.finishReason as Fields | undefined)?.unified === "error") {
      this.hasFailed = true;
    } else if (!part.preliminary) {
      this.parts.push(part);
    }
  }
}

/** A part of a reply, as the SDK would send it back in the next prompt. */
function asPromptPart({ providerMetadata, ...fields }: Part): Part[] {
  const part = { ...fields, providerOptions: providerMetadata };
  if (part.type === "tool-call") return [{ ...part, input: parseToolInput(String(fields.input)) }];
  if (part.type === "tool-result")
    return [{ ...part, result: undefined, output: { type: "json", value: fields.result } }];
  return ["text", "reasoning", "file"].includes(part.type) ? [part] : [];
}

function parseToolInput(input: string): unknown {
  try {
    return JSON.parse(input);
  } catch {
    return {};
  }
}

/** In a stored message a file's URL is a string, which the SDK would take for base64. */
function withUrls(message: Fields): Fields {
  if (!Array.isArray(message.content)) return message;
  const content = message.content.map((part) => {
    if (part.type !== "file") return part;
    if (part.data?.type === "url") return { ...part, data: { ...part.data, url: new URL(part.data.url) } };
    return /^[a-z][a-z0-9]{1,9}:/.test(part.data) ? { ...part, data: new URL(part.data) } : part;
  });
  return { ...message, content };
}
