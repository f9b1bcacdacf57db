// The story that every door is held to. tests/client/test_typescript.py runs it, and checks the log and the prompts.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, type ModelMessage, stepCountIs, streamText, tool, wrapLanguageModel } from "ai";
import { quothMemory } from "quoth-client/ai-sdk";
import { z } from "zod";

const story = JSON.parse(process.argv[2] as string);
const provider = createOpenAICompatible({ name: "scripted", baseURL: story.model });
const tools = { weather: tool({ inputSchema: z.object({ city: z.string() }), execute: async () => story.weather }) };

async function say(conversationId: string, history: ModelMessage[], content: string): Promise<ModelMessage[]> {
  const middleware = quothMemory({ userId: story.user, conversationId });
  const messages: ModelMessage[] = [...history, { role: "user", content }];
  const model = wrapLanguageModel({ model: provider("m"), middleware });
  const request = { model, messages, tools, system: story.system, stopWhen: stepCountIs(3) };
  const response = story.stream ? await streamText(request).response : (await generateText(request)).response;
  return [...messages, ...response.messages];
}

const told = await say("first", [], story.fact);
const called = await say("first", told, story.toolQuestion);
await say("first", called, story.regenerated);
await say("first", called, story.regenerated);
await say("second", [], story.laterQuestion);
