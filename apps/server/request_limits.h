// The fixed limits on a request. docs/server.md states them.
#pragma once

#include <cstddef>

namespace isotone::server {

constexpr size_t kMaxHeadBytes = 32 << 10;
constexpr size_t kMaxBodyBytes = 16 << 20;
constexpr size_t kMaxBytesOfAllBodies = 512 << 20;
constexpr size_t kMaxUnsentBytes = 1 << 20;  // of a stream, which then waits for its reader

constexpr size_t kMaxJsonNesting = 128;
constexpr size_t kMaxJsonValues = 1 << 20;
constexpr size_t kMaxSchemaKeys = 4096;  // in one object of a schema, or of a call's arguments

constexpr int kMaxChoices = 128;   // `n`
constexpr int kMaxReplies = 1024;  // prompts times `n`
constexpr int kMaxTopLogprobs = 20;
constexpr size_t kMaxMessages = 16384;
constexpr size_t kMaxTools = 1024;
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxTexts = 2048;  // to embed or rerank
constexpr int kMaxStackedAdapters = 16;
constexpr size_t kMaxExamples = 10000;  // in one request

}  // namespace isotone::server
