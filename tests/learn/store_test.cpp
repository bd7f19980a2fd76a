// The store and the gate, with rounds that are made up. tests/conformance/test_learning.py has real ones.
#include <gmock/gmock.h>

#include <thread>

#include "engine/scratch_folder.h"
#include "isotone/error.h"
#include "learn/control.h"
#include "learn/draws.h"
#include "learn/gate.h"
#include "learn/general_text.h"
#include "learn/learned_folder.h"
#include "learn/selection.h"

namespace isotone::learn {
namespace {

using Claim = Evidence::Claim;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<Example> numbered(int first, int end, std::string_view answer = "yes") {
  std::vector<Example> examples;
  for (int n = first; n < end; ++n)
    examples.push_back({.prompt = std::to_string(n), .completion = std::string(answer)});
  return examples;
}

class Store : public testing::Test {
 public:
  AdapterHistory history() const { return *store.history("a"); }

  // A version that has moved a little from the current one.
  Outcome next_version() {
    const Head head = folder.head();
    DeltaCoder coder = folder.coder(head, head.current);
    NamedTensors tensors = coder.reconstruction();
    tensors.insert({{"base_model.model.up_proj.lora_A.weight", {{4, 256}, std::vector<float>(1024)}},
                    {"base_model.model.up_proj.lora_B.weight", {{256, 4}, std::vector<float>(1024)}}});
    for (auto& [name, tensor] : tensors) {
      for (float& value : tensor.values) value += static_cast<float>(draws() % 2001) / 1000 - 1;
    }
    std::string frame = coder.encode(tensors);
    return {.evidence = {.claim = Claim::answers, .control = Control{.chance = 0.1 + 0.2}, .curve = {2, 1}},
            .end = head.examples,
            .frame = std::move(frame),
            .adapter = Adapter(R"({"peft_type": "LORA", "r": 4, "lora_alpha": 8})", coder.reconstruction())};
  }

  Adapter publish() {
    const Outcome outcome = next_version();
    EXPECT_TRUE(folder.conclude(folder.head(), outcome));
    return *outcome.adapter;
  }

  ScratchFolder scratch;
  AdapterStore store{scratch.path()};
  LearnedFolder folder{scratch.path(), "a"};
  Draws draws;
};

TEST_F(Store, EveryVersionComesBackExactlyFromAHistoryThatIsFourTimesSmaller) {
  folder.append(numbered(0, 1), {});
  std::vector<Adapter> published;
  for (int version = 1; version <= 20; ++version) {
    if (version == 19) store.roll_back("a", 3);
    published.push_back(publish());
  }
  const AdapterHistory all = history();
  EXPECT_EQ(all.versions[18].parent, 3);
  EXPECT_EQ(all.versions[0].evidence.control->chance, 0.1 + 0.2);
  for (const AdapterVersion& version : all.versions) {
    EXPECT_LT(version.bytes * 4, version.full_bytes);
    EXPECT_EQ(store.roll_back("a", version.number), version.number);
    EXPECT_EQ(AdapterStore(scratch.path()).load("a").adapter->tensors(),
              published[version.number - 1].tensors());
  }
  EXPECT_THAT([&] { store.load("a", 21); }, ThrowsMessage<Error>(HasSubstr("from 0 to 20")));
}

TEST_F(Store, TheCountOfExamplesNeededIsExact) {
  for (int round = 0; round < 6; ++round) {
    folder.append(numbered(100 * round, 100 * round + 1 + round), {});
    const int needed = history().needed;
    folder.append(numbered(100 * round + 50, 100 * round + 49 + needed), {});
    folder.append(numbered(100 * round + 50, 100 * round + 53, "the same questions again"), {});
    EXPECT_EQ(history().needed, 1);
    folder.append(numbered(100 * round + 90, 100 * round + 91 + round), {});
    EXPECT_EQ(history().needed, 0);
    publish();
  }
}

TEST_F(Store, WhatWasUndoneIsNotLearnedAgainUnlessItIsRestoredOrPostedAgain) {
  folder.append(numbered(0, 40), {});
  publish();
  folder.append(numbered(40, 80), {});
  publish();
  folder.append(numbered(80, 120), {});
  const Head began = folder.head();
  const Outcome in_progress = next_version();
  EXPECT_EQ(store.roll_back("a"), 1);
  EXPECT_FALSE(folder.conclude(began, in_progress));
  EXPECT_EQ(history().set_aside, 80);
  folder.append(numbered(0, 40), {});
  EXPECT_EQ(history().needed, 20);
  store.roll_back("a", 2);
  EXPECT_EQ(history().set_aside, 80);
  folder.append(numbered(80, 120), {});
  EXPECT_EQ(history().needed, 0);
}

TEST_F(Store, ARefusedRoundIsNotTriedAgainOnNearlyTheSameExamples) {
  folder.append(numbered(0, 100), {});
  folder.conclude(folder.head(), {.evidence = {.verdict = "no"}, .end = 100});
  EXPECT_EQ(history().refused->verdict, "no");
  EXPECT_EQ(history().needed, 25);
  folder.append({}, true);
  EXPECT_EQ(history().needed, 0);
}

TEST_F(Store, TheRemainsOfACrashAreNeverRead) {
  folder.append(numbered(0, 2), {});
  const std::string whole = scratch.read("a/examples.jsonl");
  scratch.write("a/examples.jsonl", whole + "{\"text\": \"never acknowledged\"}\n{\"te");
  scratch.write("a/000001.delta", "half a version");
  EXPECT_EQ(history().examples, 2);
  EXPECT_FALSE(store.load("a").adapter);
  folder.append(numbered(0, 2), {});
  EXPECT_EQ(scratch.read("a/examples.jsonl"), whole + whole);
  const Adapter first = publish();
  EXPECT_EQ(store.load("a").adapter->digest(), first.digest());
}

TEST_F(Store, DamageIsNamedAndAnEarlierVersionStillServes) {
  folder.append(numbered(0, 1), {});
  const Adapter first = publish();
  publish();
  scratch.write("a/000002.delta", scratch.read("a/000002.delta").replace(100, 4, "oops"));
  EXPECT_THAT([&] { store.load("a"); },
              ThrowsMessage<Error>(HasSubstr("000002.delta: the frame is damaged")));
  store.roll_back("a");
  EXPECT_THROW(store.roll_back("a", 2), Error);
  EXPECT_EQ(store.load("a").adapter->digest(), first.digest());
  scratch.write("a/learned.json", R"({"format": 2})");
  EXPECT_THAT([&] { history(); }, ThrowsMessage<Error>(HasSubstr("has format 2")));
  store.remove("a");
  EXPECT_TRUE(store.names().empty());
}

TEST_F(Store, ACountThatCouldOverflowIsDamage) {
  folder.append(numbered(0, 20), {});
  publish();
  const auto with = [&](const std::string& file, const std::string& member) {
    const std::string sound = scratch.read(file);
    scratch.write(file, sound.substr(0, sound.rfind('}')) + "," + member + "}");
    EXPECT_THAT([&] { history(); }, ThrowsMessage<Error>(HasSubstr(file + ": is damaged"))) << member;
    scratch.write(file, sound);
  };
  for (const std::string value : {"1e38", "-1", "0.5", "9223372036854775807"})
    with("a/learned.json", R"("revision": )" + value);
  with("a/learned.json", R"("latest": 2147483647)");
  with("a/000001.json", R"("examples": [[0, 1e38]])");
  with("a/000001.json", R"("examples": [[0, 1000000000], [0, 1000000000], [0, 1000000000]])");
}

TEST_F(Store, AnAdapterThatGoesInTheMiddleOfACallIsMissingAndNotDamaged) {
  const auto missing = ThrowsMessage<Error>(HasSubstr("there is no adapter a"));
  folder.append(numbered(0, 1), {});
  const auto read_after_removal = [&] {
    folder.remove();
    return folder.head();
  };
  EXPECT_THAT([&] { folder.despite_removal(read_after_removal); }, missing);
  EXPECT_THAT([&] { folder.remove(); }, missing);
  EXPECT_THAT([&] { folder.roll_back(0); }, missing);
}

TEST_F(Store, WritersTakeTurnsAndANewAdapterOfAnOldNameSharesNothing) {
  {
    std::vector<std::jthread> writers;
    for (int writer = 0; writer < 4; ++writer) {
      writers.emplace_back([&, writer] {
        for (int n = 5 * writer; n < 5 * writer + 5; ++n) folder.append(numbered(n, n + 1), {});
      });
    }
  }
  EXPECT_EQ(history().needed, 0);
  publish();
  store.load("a");
  AdapterStore(scratch.path()).remove("a");
  folder.append(numbered(0, 1), {});
  EXPECT_EQ(history().needed, 19);
  const Adapter second = publish();
  EXPECT_EQ(store.load("a").adapter->digest(), second.digest());
}

TEST_F(Store, NamesStayInsideTheFolderAndOtherFilesAreLeftAlone) {
  folder.append(numbered(0, 1), {});
  publish().save(scratch.path("plain"));
  std::filesystem::create_directory(scratch.path("inner"));
  const AdapterStore inner(scratch.path("inner"));
  for (const std::string& name : {std::string("../a"), scratch.path("a"), std::string(".."), std::string()}) {
    EXPECT_FALSE(inner.contains(name));
    EXPECT_THAT([&] { inner.load(name); }, ThrowsMessage<Error>(HasSubstr("cannot name an adapter")));
    EXPECT_THROW(inner.remove(name), Error);
  }
  EXPECT_THAT(store.names(), ElementsAre("a", "plain"));
  EXPECT_THAT([&] { store.remove("plain"); }, ThrowsMessage<Error>(HasSubstr("not learned here")));
  EXPECT_THROW(LearnedFolder(scratch.path(), "inner").append(numbered(0, 1), {}), Error);
}

TEST(Selection, AQuestionKeepsItsSideAndItsLatestAnswerAndALongQueueIsLearnedInParts) {
  std::vector<ExampleKey> keys;
  for (int example = 0; example < 2000; ++example) keys.push_back({example % 40, {std::byte(example / 40)}});
  const Selection twice = select_examples(std::span(keys).first(80), {.examples = 80}, {});
  EXPECT_EQ(twice.fresh.training.size(), 30);
  EXPECT_EQ(twice.fresh.held_out.size(), 10);
  for (const int example : twice.fresh.held_out) EXPECT_TRUE(example >= 40 && is_held_out(example - 40));
  EXPECT_EQ(select_examples(keys, {.examples = 2000}, {}).end, 512);
}

TEST(Selection, OnlyAnAnswerThatDiffersFromTheLearnedOneIsNew) {
  // Examples 0 to 2 are learned and 3 is set aside. Then questions 0 and 1 repeat, and 2 changes.
  const std::vector<ExampleKey> keys{{0, {std::byte(1)}},    {1, {std::byte(1)}},    {2, {std::byte(1)}},
                                     {1, {std::byte(2)}, 1}, {0, {std::byte(1)}, 0}, {1, {std::byte(1)}, 3},
                                     {2, {std::byte(2)}, 2}, {3, {std::byte(1)}}};
  const auto all = [](Side side) {
    side.training.insert(side.training.end(), side.held_out.begin(), side.held_out.end());
    std::ranges::sort(side.training);
    return side.training;
  };
  const Selection selection = select_examples(keys, {.examples = 8, .first_new = 4}, {{0, 3}});
  EXPECT_EQ(all(selection.learned), (std::vector{0, 1}));
  EXPECT_EQ(all(selection.fresh), (std::vector{6, 7}));
}

// The model gains `skill` on the true label of a question, whose label is given by `label_of`.
Control control_of(int count, double skill, const std::function<int(int question)>& label_of) {
  std::vector<Example> examples;
  for (int n = 0; n < count; ++n)
    examples.push_back({.prompt = std::to_string(n), .completion = std::to_string(label_of(n))});
  const auto losses = [&](std::span<const Example> pairs) {
    std::vector<Loss> all;
    for (const Example& pair : pairs) {
      const int question = std::stoi(pair.prompt);
      const int label = std::stoi(pair.completion);
      // Some questions are harder and some labels rarer, which must count for nothing.
      all.push_back({question + 3.0 * label - (question % 5 == label ? skill : 0), 1});
    }
    return all;
  };
  return *run_control(examples, {[](const Example&) { return true; }, losses});
}

TEST(Control, OnlyAnswersThatBelongToTheirQuestionsPass) {
  const auto truth = [](int question) { return question % 5; };
  const Control fewest = control_of(kFewestHeldOut, 1, truth);
  EXPECT_NEAR(fewest.chance, 1.0 / 120, 0.001);
  EXPECT_LE(fewest.chance, allowed_chance(fewest));
  EXPECT_NEAR(fewest.shuffled_loss - fewest.own_loss, 0.8, 1e-9);
  EXPECT_EQ(control_of(kFewestHeldOut, 0, truth).chance, 1);
  Draws draws;
  EXPECT_GT(control_of(12, 1, [&](int) { return draws() % 5; }).chance, 0.05);
}

TEST(Gate, AVersionClaimsNoMoreThanWasShown) {
  const auto claim = [](double held_out, double general, double chance, bool style_only) {
    Evidence evidence{.held_out_before = 2,
                      .held_out_after = held_out,
                      .general_base = 3,
                      .general_after = general,
                      .control = Control{.examples = 30, .chance = chance}};
    decide(evidence, {0.05, style_only});
    return evidence.claim;
  };
  EXPECT_EQ(claim(1, 3.1, 0.0001, false), Claim::answers);
  EXPECT_EQ(claim(1, 3.1, 0.005, false), Claim::nothing);
  EXPECT_EQ(claim(1, 3.1, 0.005, true), Claim::style);
  EXPECT_EQ(claim(1, 3.2, 0.0001, true), Claim::nothing);
  EXPECT_EQ(claim(1.99, 3, 0.0001, true), Claim::nothing);
}

TEST(GeneralText, IsCutBetweenCharactersUntilItFitsHoweverItWasSaved) {
  std::vector<std::string> pieces;
  const auto fits = [](const Example& piece) { return piece.text.size() <= 20; };
  for (const Example& piece : general_examples("\xEF\xBB\xBFOne.\r\n\r\n\r\n界界界界界界界\r\n", fits))
    pieces.push_back(piece.text);
  EXPECT_THAT(pieces, ElementsAre("One.", "界界界", "界界界界"));
  EXPECT_THROW(general_examples(" \n", fits), Error);
}

}  // namespace
}  // namespace isotone::learn
