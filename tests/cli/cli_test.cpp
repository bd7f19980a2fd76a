// Drives the program through a shell, as a script would.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "engine/scratch_folder.h"

namespace isotone {
namespace {

using nlohmann::json;

bool has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

class Cli : public testing::Test {
 protected:
  struct Result {
    int status = 0;
    std::string out;
    std::string err;
  };

  // In `script`, $I is the program, $M a model and $T a scratch folder.
  Result shell(const std::string& script, std::string_view input = "") {
    folder.write("in", input);
    const std::string line = "I='" ISOTONE_PROGRAM "' M=fixtures/llama T='" + folder.path() + "'; (" +
                             script + ") <$T/in >$T/out 2>$T/err; echo $? >$T/status";
    EXPECT_EQ(std::system(line.c_str()), 0);
    return {std::stoi(folder.read("status")), folder.read("out"), folder.read("err")};
  }

  std::string output(const std::string& script, std::string_view input = "") {
    const Result result = shell(script, input);
    EXPECT_EQ(result.status, 0) << script << "\n" << result.err;
    return result.out;
  }

  ScratchFolder folder;
};

TEST_F(Cli, RunGivesOneReplyByEveryRoute) {
  const std::string run = "$I run $M -n 6 --seed 1 --ignore-eos ";
  const json reply = json::parse(output(run + "Hello --json --top 2"));
  EXPECT_EQ(reply["ids"].size(), 6U);
  EXPECT_EQ(reply["logprobs"].size(), 6U);
  EXPECT_EQ(reply["diagnostics"][5]["top"].size(), 2U);
  EXPECT_EQ(reply["finish_reason"], "length");
  for (const char* key : {"prompt_tokens", "generated_tokens", "load_ms", "first_token_ms", "prefill_ms",
                          "decode_ms", "total_ms", "memory_bytes"}) {
    EXPECT_GT(reply["stats"].at(key), 0) << key;
  }
  const std::string text = reply["text"].get<std::string>() + "\n";
  const std::string prompt =
      output("$I tokenize $M --chat", R"({"messages": [{"role": "user", "content": "Hello"}]})");
  EXPECT_EQ(prompt, "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_EQ(output(run, "\xEF\xBB\xBFHello\r\n"), text);
  EXPECT_EQ(output(run + "--raw", prompt), text);
  EXPECT_EQ(output(run + "--ids \"$($I tokenize $M)\"", prompt), text);
  EXPECT_EQ(output("$I chat $M -n 6 --seed 1 --ignore-eos", "\r\nHello\r\n"), text);
}

TEST_F(Cli, ChatReadsLinesHoweverTheyWereSaved) {
  const std::string chat = "$I chat $M -n 4 --seed 1 --ignore-eos";
  const std::string replies = output(chat, "Hello\nAgain");
  EXPECT_NE(replies, output(chat, "Hello"));
  const std::string saved = "Hello\r\n\r\nAgain\r\n/exit \r\nUnread\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : saved) utf16 += {c, '\0'};
  EXPECT_EQ(output(chat, "\xEF\xBB\xBF" + saved), replies);
  EXPECT_EQ(output(chat, utf16), replies);
}

TEST_F(Cli, ASchemaShapesTheReplyHoweverItsFileWasSaved) {
  const std::string schema = R"({"type": "array", "items": {"enum": [1, 2]}, "minItems": 2, "maxItems": 2})";
  folder.write("plain.json", schema);
  folder.write("saved.json", "\xEF\xBB\xBF\r\n" + schema + "\r\n");
  for (const std::string command : {"run $M --raw", "run $M", "chat $M"}) {
    const std::string line =
        "$I " + command + " --seed 1 --presence-penalty 0.5 --frequency-penalty -0.5 --schema $T/";
    const std::string reply = output(line + "plain.json", "Hello");
    EXPECT_EQ(json::parse(reply).size(), 2U) << command;
    EXPECT_EQ(output(line + "saved.json", "Hello"), reply);
    EXPECT_TRUE(has(shell(line + "plain.json -n 1", "Hello").err, "its JSON may be unfinished"));
  }
  folder.write("bad.json", R"({"items": {"pattern": "["}})");
  folder.write("empty.json", "");
  for (const std::string line : {"$I run $M Hello --schema $T/", "$I chat $M --schema $T/"}) {
    const Result bad = shell(line + "bad.json");
    EXPECT_EQ(bad.status, 2);
    EXPECT_TRUE(has(bad.err, "at #/items/pattern")) << bad.err;
    EXPECT_TRUE(has(shell(line + "empty.json").err, "is empty"));
    EXPECT_TRUE(has(shell(line + "absent.json").err, "absent.json"));
  }
}

TEST_F(Cli, AReplyThatFillsTheContextSaysSo) {
  for (const std::string command : {"run", "chat"}) {
    const std::string line = "$I " + command + " $M --ignore-eos --context 40";
    EXPECT_TRUE(has(shell(line, "Hi").err, "warning: the reply filled the context of 40")) << command;
    EXPECT_FALSE(has(shell(line + " -n 1", "Hi").err, "warning")) << command;
  }
}

TEST_F(Cli, AnUnsupportedTokenizerStopsOnlyWhatNeedsText) {
  output("cp -r $M $T/m && sed -i s/BPE/Unigram/ $T/m/tokenizer.json");
  output("$I logits $M --ids 1,2 --out $T/a.npy && $I logits $T/m --ids 1,2 --out $T/b.npy");
  EXPECT_EQ(shell("cmp $T/a.npy $T/b.npy").status, 0);
  for (const auto& [words, status] :
       {std::pair{"run $T/m --ids 1 -n 1", 0}, {"inspect $T/m", 0}, {"run $T/m Hi", 1}, {"chat $T/m", 1}}) {
    const Result result = shell(std::string("$I ") + words);
    EXPECT_EQ(result.status, status) << words;
    EXPECT_TRUE(has(result.err, "Unigram")) << words;
  }
}

// dd's flags change a pipe for every process that shares it.
TEST_F(Cli, PipesThatDoNotBlockLoseNothing) {
  const std::string text(100'000, '!');
  EXPECT_EQ(output("(sleep 0.3; cat) | (dd iflag=nonblock oflag=nonblock count=0; $I tokenize $M) | "
                   "(sleep 1; cat) | cksum",
                   text),
            output("$I tokenize $M | cksum", text));
}

TEST_F(Cli, AMistypedCommandLineNamesTheWord) {
  EXPECT_TRUE(has(shell("$I run $M Why is it blue").err, "\"is\" is one argument too many"));
  EXPECT_TRUE(has(shell("$I run $M Hi --heat 2").err, "there is no flag --heat;"));
  EXPECT_TRUE(has(shell("$I walk $M").err, "there is no command \"walk\""));
  EXPECT_TRUE(has(shell("$I run no-owner Hi").err, "a hub name such as owner/name"));
}

TEST_F(Cli, TokenizeKeepsEveryByte) {
  const std::string text = "caf\xC3\xA9\r\n <|im_end|>";
  const std::string ids = output("$I tokenize $M", text);
  EXPECT_EQ(json::parse(ids).back(), 2);
  EXPECT_EQ(output("$I tokenize $M --decode", ids), text);
  EXPECT_EQ(output("$I tokenize $M"), "[]\n");
}

TEST_F(Cli, EmbedGivesAnArrayForEachLineHoweverItWasSaved) {
  const std::string embed = "$I embed fixtures/bert";
  const std::string second = output(embed, "b c");
  EXPECT_EQ(json::parse(second).size(), 64U);
  EXPECT_NE(output(embed + " --pooling cls", "b c"), second);
  const Result saved = shell(embed, "\xEF\xBB\xBFone\r\n\r\nb c\r\n\r\n");
  EXPECT_EQ(saved.out, output(embed, "one\n") + second);
  EXPECT_TRUE(has(saved.err, "3 lines give 2 results"));
  const Result refused = shell(embed, "a\n" + std::string(200, '.'));
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.out, "");
}

TEST_F(Cli, RerankPutsTheBestFirst) {
  const std::string lines = output("$I rerank fixtures/bert-cross-encoder query --json", "a\n\"b\"\n");
  const json best = json::parse(lines.substr(0, lines.find('\n')));
  const json worst = json::parse(lines.substr(lines.find('\n')));
  EXPECT_GT(best["score"], worst["score"]);
  EXPECT_EQ(best["document"], best["index"] == 0 ? "a" : "\"b\"");
}

TEST_F(Cli, LogitsAreANumpyFile) {
  output("$I logits $M --ids $(seq -s, 70) --out $T/a.npy");
  const std::string file = folder.read("a.npy");
  EXPECT_EQ(file.substr(0, 10), std::string("\x93NUMPY\1\0v\0", 10));
  EXPECT_TRUE(has(file, "'shape': (70, 288)"));
  EXPECT_EQ(file.size(), 128U + 70 * 288 * 4);
  EXPECT_EQ(shell("$I logits $M --ids 999 --out $T/a.npy").status, 1);
  EXPECT_EQ(folder.read("a.npy"), file);
}

TEST_F(Cli, AnOutputNeverReplacesTheModel) {
  output("cp $M-gguf/model.gguf $T/m.gguf");
  EXPECT_EQ(shell("$I logits $T/m.gguf --ids 1 --out $T/./m.gguf").status, 2);
  EXPECT_EQ(shell("$I run $T/m.gguf Hi -n 1 --trace $T/m.gguf").status, 2);
  EXPECT_EQ(shell("cmp $M-gguf/model.gguf $T/m.gguf").status, 0);
}

TEST_F(Cli, PerplexityIsTheSameForAFileSavedOnWindows) {
  const std::string command = "$I perplexity $M $T/in --context 8 --json --quantize Q4_0 --against $M";
  const std::string plain = output(command, "One line of text.\nAnd another line.\n");
  EXPECT_GT(json::parse(plain)["perplexity"], 1);
  EXPECT_GT(json::parse(plain)["kl_divergence"], 0);
  EXPECT_EQ(output(command, "\xEF\xBB\xBFOne line of text.\r\nAnd another line.\r\n"), plain);
}

TEST_F(Cli, BenchPrintsSpeedsAProfileAndATrace) {
  const Result result = shell("$I bench $M -p 8 -n 2 -d 3 -b 2 -r 1 --json --trace $T/trace.json");
  EXPECT_GT(json::parse(result.out)["prefill_tokens_per_second"], 0);
  EXPECT_GT(json::parse(result.out)["decode_tokens_per_second"], 0);
  EXPECT_TRUE(has(result.err, "attention"));
  EXPECT_GT(json::parse(folder.read("trace.json"))["traceEvents"].size(), 20U);
  const std::string table = output("$I bench $M -p 0 -n 2 -r 1");
  EXPECT_TRUE(has(table, "GB/s") && has(table, "decode") && !has(table, "prefill")) << table;
}

TEST_F(Cli, InspectShowsTensorsKernelsAndTheSourceOfEachSetting) {
  EXPECT_TRUE(has(output("$I inspect $M | tr -s ' '"), "embedding bf16 288 x 64"));
  EXPECT_TRUE(has(output("$I inspect $M --program"), "attention"));
  EXPECT_TRUE(has(output("$I inspect $M --config | tr -s ' '"), "kvcache.maxSeqLen 2048 model\n"));
  const std::string listing = output(
      "$I inspect $M --config $T/in --top-k 4 --set sampling.minP=0.25 --stop a,b --stop '[c]' | tr -s ' '",
      R"({"sampling": {"topK": 3, "topP": 0.5}})");
  EXPECT_TRUE(has(listing, "sampling.topK 4 --top-k\nsampling.topP 0.5 /")) << listing;
  EXPECT_TRUE(has(listing, "sampling.minP 0.25 --set\n"));
  EXPECT_TRUE(has(listing, "sampling.stop [\"a,b\",\"[c]\"] --stop\n"));
}

TEST_F(Cli, OverridesAndPlansReachTheProgramAndThePrompt) {
  const std::string program =
      output("$I inspect $M --program --config $T/in --set modelOverrides.output.finalLogitSoftcapping=5",
             R"({"pipeline": {"overrides": [{"layers": [1], "steps": []}]}})");
  EXPECT_TRUE(has(program, "logit_scale")) << program;
  EXPECT_TRUE(has(program, "layer.0.attention"));
  EXPECT_FALSE(has(program, "layer.1."));
  EXPECT_EQ(output("$I tokenize $M --chat --set modelOverrides.chatTemplate.type=gpt-oss",
                   R"([{"role": "user", "content": "Hi"}])"),
            "<|start|>user<|message|>Hi<|end|><|start|>assistant");
  EXPECT_EQ(shell("$I run $M Hi --set modelOverrides.rope.theta=5").status, 2);
}

TEST_F(Cli, DopplersFileRunsWithOneWarning) {
  const Result result =
      shell("$I run $M Hello -n 1 --json --context 64 --config config/doppler-defaults.json");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(std::count(result.err.begin(), result.err.end(), '\n'), 1) << result.err;
  EXPECT_TRUE(has(result.err, "diffusion"));
}

TEST_F(Cli, AFaultIsOneLineAndItsStatusSaysWhoseItIs) {
  const std::pair<const char*, int> faults[] = {
      {"run missing.gguf Hello", 1},
      {"run $M 'A long prompt' --context 4", 1},
      {"run $M Hello --config missing.json", 1},
      {"run $M Hello -n 9 --seed 1 --ignore-eos >/dev/full", 1},
      {"chat fixtures/gpt2", 1},
      {"tokenize $M --chat", 1},
      {"walk", 2},
      {"run", 2},
      {"run $M Hello --temperature -1", 2},
      {"run $M Hello --set sampling.topk=1", 2},
      {"run $M Hello --kv q7", 2},
      {"run $M Hello --quantize q9", 2},
      {"run $M Hello --ids 1", 2},
      {"run $M --ids 1,x", 2},
      {"run $M Hello --stop-id 288", 2},
      {"bench $M -r 0", 2},
  };
  for (const auto& [words, status] : faults) {
    const Result result = shell(std::string("$I ") + words);
    EXPECT_EQ(result.status, status) << words;
    EXPECT_EQ(result.out, "") << words;
    EXPECT_TRUE(result.err.starts_with("error: ") && result.err.find('\n') == result.err.size() - 1)
        << result.err;
  }
}

TEST_F(Cli, EveryCommandHasHelpWithAnExample) {
  for (const std::string command : {"run", "chat", "tokenize", "logits", "perplexity", "bench", "inspect"}) {
    const std::string help = output("$I " + command + " --help");
    EXPECT_TRUE(has(help.substr(help.find("Example:")), "isotone " + command)) << help;
  }
}

TEST_F(Cli, EveryFileWorksAsWindowsSavesItOrItsEncodingIsNamed) {
  struct Reader {
    std::string file;
    std::string text;  // ASCII
    std::string script;
  };
  output("cp -r $M $T/m; cp -r fixtures/s0-b $T/s0");
  const std::string run = "$I run $T/m -n 4 --seed 1 --threads 1 ";
  std::vector<Reader> readers{
      {"f", "{\"sampling\":\n\n{\"temperature\": 0}}\n", run + "Hello --config $T/f"},
      {"f", "one\ntwo\n", run + "<$T/f"},
      {"f", "one\n\ntwo\n", "$I chat $M -n 2 --seed 1 --threads 1 <$T/f"},
      {"f", "one\n\ntwo\n", "$I embed fixtures/bert --threads 1 <$T/f"},
      {"f", "[{\"role\": \"user\",\n\"content\": \"a\"}]\n", "$I tokenize $M --chat <$T/f"},
      {"f", "{\"text\": \"one two\"}\n\n{\"text\": \"three\"}\n",
       "$I train $M $T/f --out $T/a --overwrite --threads 1 && cksum $T/a/*.safetensors"},
      {"s0/checkpoint.json", folder.read("s0/checkpoint.json"), "$I run $T/s0 --ids 1,2 -n 2 --seed 1"}};
  for (const std::string file : {"m/config.json", "m/chat_template.jinja"})
    readers.push_back({file, folder.read(file), run + "Hello"});
  for (const auto& [file, text, script] : readers) {
    std::string utf16;
    for (const char c : text) utf16 += c == '\n' ? std::string("\0\r\0\n", 4) : std::string{'\0', c};
    folder.write(file, utf16);
    EXPECT_TRUE(has(shell(script).err, "UTF-16 without a byte-order mark")) << script;
    folder.write(file, "\xFE\xFF" + utf16);
    const std::string from_utf16 = output(script);
    folder.write(file, text);
    EXPECT_EQ(from_utf16, output(script)) << script;
  }
  folder.write("m/tokenizer.json", std::string("{\0}\0", 4));
  EXPECT_TRUE(has(shell(run + "Hello").err, "UTF-16 without a byte-order mark"));

  const std::string embed = "$I embed fixtures/bert --threads 1";
  EXPECT_EQ(output(embed, "one\rtwo\r"), output(embed, "one\ntwo\n"));
  EXPECT_TRUE(has(shell(embed, "one\ncaf\xE9\n").err, "standard input, line 2 is not UTF-8"));
  EXPECT_TRUE(has(shell("$I serve $T/none --port 0 --api-key \"$(cat)\"", "key\r\n").err, "has a line end"));
}

TEST_F(Cli, CompletionsOfferEveryValueThatAFlagTakesAndKeepApostrophes) {
  const auto offered = [&](const std::string& words) {
    return output("$I completions bash >$T/c; bash -c 'source $0; COMP_WORDS=(isotone " + words +
                  " \"\"); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _isotone; echo ${COMPREPLY[*],,}' $T/c");
  };
  // A wrong value's error lists the right ones.
  const auto listed = [&](const std::string& words) {
    const std::string error = shell("$I " + words + " wrong").err;
    std::string names = error.substr(error.rfind("one of ") + 7);
    std::erase(names, ',');
    return names;
  };
  EXPECT_EQ(offered("quantize m --type"), listed("quantize $M --out $T/q --type"));
  EXPECT_EQ(offered("run m --quantize"), listed("run $M a --quantize"));
  EXPECT_EQ(offered("adapter"), "list rollback export delete\n");
  const std::string zsh = output("$I completions zsh");
  EXPECT_TRUE(has(zsh, R"(a model'\''s latest)") && has(zsh, "'1:value:(list rollback export delete)'"));
  const std::string fish = output("$I completions fish");
  EXPECT_TRUE(has(fish, R"(a model\'s latest)") && has(fish, "-l type -x -a 'F32 "));
}

TEST_F(Cli, AClosedPipeEndsTheReplyQuietly) {
  const Result result = shell("($I run $M Hi --ignore-eos --context 99999; echo status $? >&2) | head -c 1");
  EXPECT_EQ(result.err.substr(result.err.find('\n') + 1), "status 0\n");
}

TEST_F(Cli, CtrlCStopsTheReplyAndTheChatGoesOn) {
  const Result result = shell(R"(
      $I chat $M --ignore-eos --context 999999 <$T/in >$T/reply 2>$T/notes &
      until [ -s $T/reply ] || ! kill -0 $!; do sleep 0.01; done
      kill -INT $!
      until grep -q 'prompt tokens' $T/notes || ! kill -0 $!; do sleep 0.01; done
      until [ $(grep -c 'prompt tokens' $T/notes) = 2 ] || ! kill -INT $!; do sleep 0.05; done
      grep -c 'prompt tokens' $T/notes
      wait $!)",
                              "Hello\nAgain\n");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out, "2\n");
}

}  // namespace
}  // namespace isotone
