import type { components, operations } from "./schema.js";

/** Every request and result by its name, as in `Schemas["RecallResult"]`. */
export type Schemas = components["schemas"];

type Json<Holder> = NonNullable<Holder> extends { content: { "application/json": infer Value } } ? Value : never;
type OrNothing<Fields> = [NonNullable<Fields>] extends [never] ? unknown : NonNullable<Fields>;
type Body<Holder> = [NonNullable<Holder>] extends [never] ? unknown : OrNothing<Json<Holder>>;

/** An operation's path, query and body as one object. The user is an argument of its own. */
export type Arguments<Name extends keyof operations> = TakingAnyMessages<Given<Name>>;

/** The SDKs declare their messages as interfaces, which TypeScript would not pass for an open object. */
type TakingAnyMessages<Fields> = {
  [Key in keyof Fields]: Key extends "messages" | "items" ? Fields[Key] | readonly object[] : Fields[Key];
};

type Given<Name extends keyof operations> = Omit<
  OrNothing<operations[Name]["parameters"]["path"]> &
    OrNothing<operations[Name]["parameters"]["query"]> &
    Body<operations[Name]["requestBody"]>,
  "user_id"
>;

export type Result<Name extends keyof operations> = Json<operations[Name]["responses"][200]>;

export type Item<Name extends keyof operations> = Result<Name> extends { items: (infer Each)[] } ? Each : never;
