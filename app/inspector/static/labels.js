// The labels that views show in place of the API's own values.

import { t } from "./i18n.js";

export const ROLES = {
  user: t("User"),
  assistant: t("Assistant"),
  system: t("System"),
  developer: t("Developer"),
  tool: t("Tool"),
};

export const RECALL_STATUSES = { ok: t("Complete"), partial: t("Incomplete"), no_evidence: t("Nothing found") };

export const MODES = {
  agent: t("Chosen by the model"),
  model: t("Written by the model"),
  extractive: t("Quoted without a model"),
};

export const SKILLS = {
  "recall-default": t("General"),
  "short-answer": t("Short answer"),
  timeline: t("Timeline"),
  "user-profile": t("About the user"),
};

export const STEPS = {
  model: t("Asked the model"),
  search: t("Searched the history"),
  neighbors: t("Read the messages around one"),
  lexical_search: t("Searched by keywords"),
  semantic_search: t("Searched by meaning"),
  messages_list: t("Listed messages"),
  read_message: t("Read a whole message"),
  load_skill: t("Read its instructions"),
  read_skill_file: t("Read its instructions"),
  submit_view: t("Checked the quotes"),
};

/** By the group of ranking signals, which is the part of a signal's name before the dot. */
export const SIGNALS = {
  words: t("Words in common"),
  meaning: t("Closeness in meaning"),
  need: t("What the question needs"),
  kind: t("The kind of message"),
  asked: t("The kind of question"),
  neighbours: t("The messages around it"),
  sitting: t("Its conversation"),
  mention: t("First or latest mention"),
  speaker: t("The speaker is named"),
  role: t("Who said it"),
  date: t("When it was said"),
  form: t("Its length and tone"),
  answer: t("Looks like an answer"),
};

export const TOPICS = {
  identity: t("Who they are"),
  home: t("Home"),
  work: t("Work and study"),
  people: t("Family, friends and pets"),
  health: t("Health"),
  diet: t("Food and drink"),
  preferences: t("Likes and dislikes"),
  instructions: t("Standing instructions"),
  plans: t("Plans"),
};

export const SECTIONS = {
  rules: t("Rules"),
  note_index: t("Long-term notes"),
  profile: t("Profile"),
  observations: t("Observations"),
  working_memory: t("Working memory"),
  notes: t("Notes found"),
  semantic_recall: t("Messages found"),
  last_messages: t("Latest messages"),
  tools: t("Tools"),
};

export const OMISSIONS = {
  budget: t("No room in the budget"),
  limit: t("Past this section's limit"),
  shown_elsewhere: t("Already in another section"),
  repeat: t("Repeats another line"),
  unlikely: t("Unlikely to be relevant"),
  unusable: t("Empty, or part of an incomplete turn"),
};

export const OBSERVATION_KINDS = { observation: t("Observation"), reflection: t("Reflection") };

export const OPERATIONS = {
  create: t("Created"),
  update: t("Edited"),
  put: t("Saved"),
  patch: t("Merged"),
  replace: t("Edited"),
  delete: t("Deleted"),
  revert: t("Reverted"),
  resolve: t("Conflict settled"),
  reinforce: t("Reinforced"),
  promote: t("Made long-term"),
  expire: t("Expired"),
};

export const NOTE_STATUSES = {
  active: t("Active"),
  conflict: t("In conflict"),
  archived: t("Archived"),
  rejected: t("Rejected"),
  deleted: t("Deleted"),
};

export const NOTE_TYPES = {
  identity: t("Identity"),
  preference: t("Preference"),
  goal: t("Goal"),
  project: t("Project"),
  habit: t("Habit"),
  decision: t("Decision"),
  constraint: t("Constraint"),
  relationship: t("Relationship"),
  episode: t("Event"),
  reflection: t("Reflection"),
};

export const TIERS = { L0: t("Rule"), L1: t("Long-term"), L2: t("Found by search") };

export const CONFIDENCES = { high: t("High confidence"), medium: t("Medium confidence"), low: t("Low confidence") };

export const NOTE_SOURCES = { user_explicit: t("Stated by the user"), agent_inferred: t("Inferred"), unspecified: "" };

export const RELATIONS = {
  same_topic: t("Same topic"),
  causal: t("Cause and effect"),
  contradiction: t("Contradiction"),
};

export const PROMOTION_SIGNALS = {
  frequency: t("Often used"),
  relevance: t("Good matches"),
  diversity: t("Varied questions"),
  recency: t("Recent"),
  reinforcement: t("Reinforced"),
};

export const FORMATS = {
  messages: t("JSON messages"),
  csv: "CSV",
  quoth: "Quoth",
  chatgpt: "ChatGPT",
  claude: "Claude",
  claude_code: "Claude Code",
  codex: "Codex",
  copilot: "Copilot",
  deepseek: "DeepSeek",
  gemini: "Gemini",
  librechat: "LibreChat",
  mem0: "mem0",
  messenger: "Messenger",
  open_webui: "Open WebUI",
  sharegpt: "ShareGPT",
  slack: "Slack",
  telegram: "Telegram",
  wechat: t("WeChat"),
  whatsapp: "WhatsApp",
};

export const IMPORT_OPTIONS = {
  me: t("Your name in the chat"),
  timezone: t("Time zone of the file"),
  date_order: t("Order of dates"),
  redact: t("Mask keys and card numbers"),
  assistant: t("The assistant's name"),
  content_field: t("Column with the text"),
  reply_field: t("Column with the reply"),
  speaker_field: t("Column with the speaker"),
  time_field: t("Column with the time"),
  conversation_field: t("Column with the conversation"),
  id_field: t("Column with the message's id"),
  conversation_id: t("Conversation, where none is given"),
  source_user: t("Take only this user's messages"),
  encoding: t("Text encoding"),
};

export const DATE_ORDERS = { dmy: t("Day first"), mdy: t("Month first"), ymd: t("Year first") };

/** Short phrases that the server words itself, in English. */
export const PHRASES = {
  "other files in the archive": t("other files in the archive"),
  "hidden messages, reasoning and tool use": t("hidden messages, reasoning and tool use"),
  "messages with no text": t("messages with no text"),
  "notices, and placeholders for media": t("notices, and placeholders for media"),
  "messages on other branches": t("messages on other branches"),
  "It is in conflict.": t("It is in conflict."),
  "It is a duplicate.": t("It is a duplicate."),
};

/** A value with no label is a caller's own word, such as a custom skill's name, and is shown as it is. */
export const label = (labels, value) => (Object.hasOwn(labels, value) ? labels[value] : value);
