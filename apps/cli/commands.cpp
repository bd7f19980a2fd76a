#include "cli/commands.h"

#include <initializer_list>

namespace isotone::cli {
namespace {

using Flags = std::vector<Flag>;

Flags join(std::initializer_list<Flags> groups) {
  Flags flags;
  for (const Flags& group : groups) flags.insert(flags.end(), group.begin(), group.end());
  return flags;
}

constexpr Flag offering(std::string_view choices, Flag flag) {
  flag.choices = choices;
  return flag;
}

constexpr Flag kModel{.name = "MODEL",
                      .help = "A model's folder or file, an RDRR URL, owner/name or owner/name:Q4_K_M",
                      .required = true};
constexpr Flag kHubName{
    .name = "NAME", .help = "owner/name, or owner/name:Q4_K_M for one GGUF", .required = true};
constexpr Flag kJson{"--json", "", "Print the result as JSON"};
constexpr Flag kSystem{"--system", "TEXT", "A system message"};
constexpr Flag kReasoning =
    offering("on off", {"--reasoning", "on|off", "Whether a model that can reason first does"});
constexpr Flag kConfig{"--config", "FILE", "Read settings from a JSON file"};
constexpr Flag kSchema{"--schema", "FILE", "Reply in JSON that satisfies this JSON Schema"};
constexpr Flag kPrompt{"--prompt", "NAME", "Put the model's prompt of this name first, such as query"};
constexpr Flag kTruncate{"--truncate", "", "Cut a text that is longer than the context"};
constexpr Flag kCacheDir{"--cache-dir", "DIR", "Keep computed prefixes in this folder, for later runs",
                         "kvcache.directory"};
constexpr Flag kAdapter{.name = "--adapter",
                        .value = "DIR[:WEIGHT]",
                        .help = "Add a LoRA adapter: a PEFT folder or a GGUF",
                        .setting = "adapters",
                        .list = true};
constexpr Flag kDraft{"--draft", "SOURCE",
                      "Guess tokens ahead: none, lookup (the default), mtp, or a smaller model",
                      "speculative.draft"};
constexpr Flag kQuantize = offering(
    "f32 f16 bf16 q8_0 q6_k q5_k_m q5_k_s q5_k q5_1 q5_0 q4_k_m q4_k_s q4_k q4_1 q4_0 mxfp4 iq4_nl iq4_xs "
    "q3_k_l q3_k_m q3_k_s q3_k q2_k",
    {"--quantize", "TYPE", "Convert weights while loading: q8_0, q4_k_m, ..., or f32", "engine.quantize"});
constexpr Flag kFileType = offering(
    "F32 F16 BF16 Q8_0 Q6_K Q5_K_M Q5_K_S Q5_1 Q5_0 Q4_K_M Q4_K_S Q4_1 Q4_0 IQ4_NL IQ4_XS Q3_K_L Q3_K_M "
    "Q3_K_S Q2_K",
    {"--type", "TYPE", "BF16, Q8_0, Q6_K, Q5_K_M, Q4_K_M (the default), Q4_0, ..."});
constexpr Flag kSet{.name = "--set", .value = "KEY=VALUE", .help = "Change any setting", .list = true};

Flags device_flags() {
  return {
      offering(
          "cpu cuda reference",
          {"--device", "NAME", "cpu, cuda or reference (default: the fastest present)", "engine.device"}),
      {"--threads", "N", "Workers (default: the physical cores)", "engine.threads"},
      {"--chunk", "N", "The most prompt tokens in a step", "engine.chunk"},
      {"--context", "N", "The most tokens in a sequence", "kvcache.maxSeqLen"},
      {"--memory", "SIZE", "The most memory for the process, such as 4G (default: what is free)",
       "engine.memory"},
      {"--gpu-memory", "SIZE", "The same for the GPU's memory", "engine.gpuMemory"},
      {"--gpu-layers", "N", "Run the last N layers on the GPU and the rest on the CPU", "engine.gpuLayers"},
      kQuantize,
      offering(
          "f16 f32 q8 q4 tiered basis",
          {"--kv", "TYPE", "Store keys and values as f16, f32, q8, q4, tiered or basis", "kvcache.kvDtype"}),
      kSet,
  };
}

Flags generation_flags() {
  return {
      {"-n", "N", "The most new tokens (default: 256 raw, no limit in a chat)", "batching.maxTokens"},
      {"--temperature", "X", "0 takes the best token", "sampling.temperature"},
      {"--top-k", "N", "Keep the N best tokens; 0 keeps all", "sampling.topK"},
      {"--top-p", "X", "Keep the best tokens up to this probability", "sampling.topP"},
      {"--min-p", "X", "Drop tokens less probable than X times the best", "sampling.minP"},
      {"--repetition-penalty", "X", "Above 1, make recent tokens less likely", "sampling.repetitionPenalty"},
      {"--presence-penalty", "X", "From -2 to 2, make the reply's tokens less likely",
       "sampling.presencePenalty"},
      {"--frequency-penalty", "X", "The same, for each time that it has them", "sampling.frequencyPenalty"},
      {"--seed", "N", "Fix the draws", "sampling.seed"},
      {.name = "--stop",
       .value = "TEXT",
       .help = "End before this text",
       .setting = "sampling.stop",
       .list = true},
      {.name = "--stop-id",
       .value = "ID",
       .help = "End at this token",
       .setting = "sampling.stopTokenIds",
       .list = true},
      {"--ignore-eos", "", "Go on past the model's own stop tokens", "sampling.ignoreEos"},
      kDraft,
  };
}

Flags server_flags() {
  return {
      {"--host", "ADDRESS", "Where to listen (default: 127.0.0.1, this machine only)"},
      {"--port", "N", "The port (default: 8080); 0 takes a free one"},
      {"--api-key", "KEY", "Require this key (default: $ISOTONE_API_KEY)"},
      {"--name", "NAME", "The model's name, as clients see it"},
      {"--adapters", "DIR", "Serve the adapters in this folder, which requests choose by name"},
      {"--learn", "", "Learn adapters there from posted examples, while idle"},
      {"--general-text", "FILE", "The text whose loss a new version must hold (default: built in)"},
      {"--general-rise", "PERCENT", "How far that loss may rise (default: 5)"},
      {"--embedding-model", "MODEL", "Also serve this model, at /v1/embeddings"},
      {"--rerank-model", "MODEL", "Also serve this cross-encoder, at /v1/rerank"},
      {"--truncate", "", "Cut a text to embed or rerank that is longer than the context"},
      {.name = "--allow-origin",
       .value = "ORIGIN",
       .help = "Let pages of this site call; * for all",
       .list = true},
      {.name = "--allow-host", .value = "NAME", .help = "Answer to this host name; * for all", .list = true},
      {.name = "--ignore-field",
       .value = "NAME",
       .help = "Accept requests with this unknown field",
       .list = true},
      {"--parallel", "N", "The most requests that run at once (default: 64)", "engine.maxSequences"},
      {"--queue", "N", "The most that wait for their turn (default: 256)"},
      {"--idle", "SECONDS", "Drop a client that stalls for this long (default: 60)"},
  };
}

Flags training_flags() {
  return {
      {.name = "DATA",
       .help = "JSON Lines of messages, prompt and completion, or text; - for standard input",
       .required = true},
      {.name = "--out",
       .value = "DIR",
       .help = "Write the adapter here, or resume the run that is here",
       .required = true},
      {"--epochs", "N", "Passes over the examples (default: 2)", "learning.epochs"},
      {"--rate", "X", "The highest learning rate (default: 0.0005)", "learning.rate"},
      {"--batch", "N", "Examples in a step (default: 4)", "learning.batchSize"},
      {"--rank", "N", "The adapter's rank (default: 16)", "learning.rank"},
      {"--held-out", "X", "The share of examples that is only scored (default: 0.1)", "learning.heldOut"},
      {"--seed", "N", "Fix the starting values, the split and the order (default: 0)", "learning.seed"},
      {.name = "--adapter",
       .value = "DIR",
       .help = "Go on from this PEFT adapter",
       .setting = "adapters",
       .list = true},
      {"--save-every", "SECONDS", "Save the run's state this often (default: 30)"},
      {"--overwrite", "", "Start afresh, whatever the folder holds"},
      {"--threads", "N", "Workers (default: the physical cores)", "engine.threads"},
      {"--memory", "SIZE", "The most memory for the process, such as 4G", "engine.memory"},
      kQuantize,
  };
}

Flags profile_flags() {
  return {
      {"--profile", "", "Show time and GB/s for each kind of operation", "generation.profile"},
      {"--trace", "FILE", "Also write the profile as a Chrome trace"},
  };
}

}  // namespace

std::vector<Command> all_commands() {
  const Flags model = join({device_flags(), {kConfig}});
  return {
      {"run", "Stream a reply to one prompt",
       "isotone run HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"",
       join({{kModel,
              {"PROMPT", "", "The prompt (default: standard input)"},
              {"--raw", "", "Continue the prompt, without the chat template"},
              {"--ids", "1,2,3", "Give the prompt as tokens"},
              kSystem,
              kReasoning,
              kJson,
              kSchema,
              {"--top", "N", "Show the N best candidates for each token"},
              kCacheDir,
              kAdapter},
             generation_flags(),
             profile_flags(),
             model}),
       run_command},
      {"chat", "Hold a conversation", "isotone chat HuggingFaceTB/SmolLM2-360M-Instruct --quantize q8_0",
       join({{kModel, kSystem, kReasoning, kSchema, kCacheDir, kAdapter},
             generation_flags(),
             profile_flags(),
             model}),
       chat_command},
      {"serve", "Serve OpenAI's and Anthropic's APIs, and a chat page",
       "isotone serve HuggingFaceTB/SmolLM2-1.7B-Instruct --quantize q8_0 --cache-dir prefixes",
       join({{kModel, kCacheDir, kAdapter}, server_flags(), generation_flags(), model}), serve_command},
      {"adapter",
       "List a folder's adapters and versions, roll back, export or delete",
       "isotone adapter rollback adapters tickets@2",
       {offering("list rollback export delete",
                 {.name = "ACTION", .help = "list, rollback, export or delete", .required = true}),
        {.name = "DIR", .help = "The folder that `serve --adapters` keeps", .required = true},
        {"NAME", "", "An adapter; NAME@VERSION to roll back to that version, or to export it"},
        {"--out", "FOLDER", "Where export writes it, in PEFT's format"},
        kJson},
       adapter_command},
      {"embed", "Turn each line of standard input into a vector",
       "isotone embed sentence-transformers/all-MiniLM-L6-v2 < texts.txt",
       join({{kModel,
              offering("last mean cls", {"--pooling", "MODE", "last, mean or cls (default: the model's own)",
                                         "generation.embeddingMode"}),
              kPrompt, kTruncate},
             model}),
       embed_command},
      {"rerank", "Order the lines of standard input by how well they answer a query",
       "isotone rerank cross-encoder/ms-marco-MiniLM-L6-v2 \"What is a tide?\" < documents.txt",
       join({{kModel, {.name = "QUERY", .help = "The query", .required = true}, kPrompt, kTruncate, kJson},
             model}),
       rerank_command},
      {"tokenize",
       "Turn standard input into token ids",
       "printf 'Hello' | isotone tokenize HuggingFaceTB/SmolLM2-135M-Instruct",
       {kModel,
        {"--decode", "", "Turn ids into text"},
        {"--chat", "", "Turn the JSON {messages, tools} into a prompt"},
        kSet,
        kConfig},
       tokenize_command},
      {"logits", "Write the logits at every position",
       "isotone logits model.gguf --ids 1,2,3 --out logits.npy --quantize f32 --kv f32",
       join({{kModel,
              {.name = "--ids", .value = "1,2,3", .help = "The tokens", .required = true},
              {.name = "--out",
               .value = "FILE",
               .help = "A NumPy file, float32 [positions, vocabulary]",
               .required = true},
              kAdapter},
             model}),
       logits_command},
      {"perplexity", "Score a text, in chunks of --context tokens (default: 512)",
       "isotone perplexity small.gguf wiki.test.raw --chunks 20 --against original.gguf",
       join({{kModel,
              {.name = "FILE", .help = "The text; - for standard input", .required = true},
              {"--chunks", "N", "Score only the first N chunks"},
              {"--against", "MODEL", "Add the KL divergence from this model"},
              kAdapter,
              kJson},
             model}),
       perplexity_command},
      {"bench", "Time prefill and decode", "isotone bench model.gguf -p 0 -n 64 -d 8192",
       join({{kModel,
              {"-p", "N", "Prompt tokens (default: 512); 0 skips prefill"},
              {"-n", "N", "New tokens (default: 128); 0 skips decode"},
              {"-d", "N", "Tokens already cached (default: 0)"},
              {"-b", "N", "Sequences (default: 1)"},
              {"-r", "N", "Repeats (default: 5)"},
              {"--rows", "N", "Tokens in each decode step, as when a draft is verified (default: 1)"},
              kAdapter,
              kJson},
             profile_flags(),
             model}),
       bench_command},
      {"train", "Teach a model from examples, as a LoRA adapter",
       "isotone train HuggingFaceTB/SmolLM2-135M-Instruct examples.jsonl --out adapter",
       join({{kModel}, training_flags(), {kJson, kSet, kConfig}}), train_command},
      {"plan", "Show what would fit where, and the speed to expect", "isotone plan model.gguf --memory 4G",
       join({{kModel,
              {"--hardware", "NAME", "h100, h200, gh200 or a JSON profile (default: this machine)"},
              kAdapter,
              kDraft,
              kJson},
             model}),
       plan_command},
      {"inspect", "Show a model's shapes and tensors", "isotone inspect model.gguf --config settings.json",
       join({{kModel,
              {.name = "--config",
               .value = "[FILE]",
               .help = "Show each setting with its source, after reading FILE",
               .list = true},
              {"--program", "", "Show the operations with their kernels"}},
             device_flags(),
             generation_flags()}),
       inspect_command},
      {"quantize",
       "Write a model as a GGUF file",
       "isotone quantize HuggingFaceTB/SmolLM2-135M-Instruct --type Q8_0 --out smol.gguf",
       {kModel,
        {.name = "--out", .value = "FILE", .help = "The file to write", .required = true},
        kFileType,
        {"--overwrite", "", "Replace the file if it exists"},
        {"--threads", "N", "Workers (default: the physical cores)"}},
       quantize_command},
      {"pull",
       "Download a model's latest revision, and print its path",
       "isotone pull HuggingFaceTB/SmolLM2-135M-Instruct",
       {kHubName},
       pull_command},
      {"list", "List the downloaded models", "isotone list --json", {kJson}, list_command},
      {"remove",
       "Delete a downloaded model",
       "isotone remove HuggingFaceTB/SmolLM2-135M-Instruct",
       {kHubName},
       remove_command},
      {"completions",
       "Print a shell's completion script",
       "source <(isotone completions bash)",
       {offering("bash zsh fish", {.name = "SHELL", .help = "bash, zsh or fish", .required = true})},
       completions_command},
  };
}

}  // namespace isotone::cli
