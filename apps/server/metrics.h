// What the server has done, in Prometheus's text format. Safe from many threads.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "isotone/model.h"
#include "server/worker_pool.h"

namespace isotone::server {

struct Usage {
  int64_t prompt = 0;  // tokens; each prompt counts once, however many choices it has
  int64_t cached = 0;
  int64_t generated = 0;
  int64_t reasoning = 0;  // of those generated
};

class Metrics {
 public:
  // `route` outlives the server.
  void add_request(std::string_view route, int status, const Usage& usage, double seconds);
  void add_first_token(double seconds);

  // `model` may be null.
  std::string text(WorkerPool::Load load, const Model* model) const;

 private:
  class Histogram {
   public:
    void add(double seconds);
    std::string text(std::string_view name, std::string_view help) const;

   private:
    static constexpr std::array kBounds{0.01, 0.025, 0.05, 0.1,  0.25, 0.5,  1.0,
                                        2.5,  5.0,   10.0, 30.0, 60.0, 300.0};
    std::array<int64_t, kBounds.size()> within_{};
    int64_t count_ = 0;
    double sum_ = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, int64_t> requests_;
  Usage tokens_;
  Histogram first_token_;
  Histogram duration_;
};

}  // namespace isotone::server
