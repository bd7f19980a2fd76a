#include <nlohmann/json.hpp>

#include "c_api/options.h"
#include "isotone/json.h"
#include "isotone/training_run.h"

struct isotone_trainer {
  isotone_trainer(const isotone_model& from, isotone::TrainerOptions options)
      : model(from), trainer(from.model, std::move(options)) {}

  isotone_model model;
  isotone::Trainer trainer;
  std::mutex turn;
};

namespace isotone::c_api {
namespace {

std::vector<Example> read_examples(const char* json) {
  const Argument given(json, "examples");
  std::vector<Example> examples;
  for (const JsonMember& item : given.items())
    examples.push_back(parse_example(dump_json(*item.value), item.path));
  return examples;
}

void stop_if_cancelled() {
  if (Call* call = Call::current(); call != nullptr && call->cancelled()) call->leave_if_cancelled();
}

template <class Work>
isotone_status with_trainer(isotone_trainer* trainer, const isotone_listener* listener, const Work& work) {
  return guard(listener, [&](Call&) {
    const std::scoped_lock lock(need(trainer, "trainer").turn);
    work(trainer->trainer);
  });
}

}  // namespace

#pragma GCC visibility push(default)  // in a namespace, a definition does not inherit that of isotone.h
extern "C" {

isotone_status isotone_train(const char* model, const char* data, const char* folder, const char* options,
                             const isotone_listener* listener, char** report) {
  return guard(listener, [&](Call& call) {
    const Argument given = Argument::options(options);
    given.allow_only({"settings", "config_file", "overwrite"});
    const TrainingReport result =
        train(need_text(model, "model"), need_text(data, "data"),
              {.folder = need_text(folder, "folder"),
               .load = read_load_options(given),
               .overwrite = given["overwrite"] && given["overwrite"].boolean(),
               .on_progress =
                   [&](const TrainingReport& so_far) { call.tell(ISOTONE_EVENT_PROGRESS, to_json(so_far)); },
               .cancelled = [&] { return call.cancelled(); }});
    if (!result.finished) call.leave_if_cancelled();
    give(report, to_json(result));
  });
}

isotone_status isotone_trainer_new(isotone_model* model, const char* options, isotone_trainer** trainer) {
  return guard([&] {
    const Argument given = Argument::options(options);
    given.allow_only({"settings", "start"});
    const isotone_model& base = need(model, "model");
    TrainerOptions asked{.settings = read_settings(given["settings"]), .pause = stop_if_cancelled};
    if (given["start"]) asked.start = base.adapters->get(given["start"].text());
    give_handle(trainer, std::make_unique<isotone_trainer>(base, std::move(asked)));
  });
}

void isotone_trainer_free(isotone_trainer* trainer) { delete trainer; }

isotone_status isotone_trainer_accumulate(isotone_trainer* trainer, const char* examples,
                                          const isotone_listener* listener, double* loss) {
  return with_trainer(trainer, listener, [&](Trainer& held) {
    set_result(loss, held.accumulate(read_examples(examples)).mean());
  });
}

isotone_status isotone_trainer_step(isotone_trainer* trainer, double rate_scale, double* gradient_norm) {
  return with_trainer(trainer, nullptr,
                      [&](Trainer& held) { set_result(gradient_norm, held.step(rate_scale)); });
}

isotone_status isotone_trainer_evaluate(isotone_trainer* trainer, const char* examples,
                                        const isotone_listener* listener, double* loss) {
  return with_trainer(trainer, listener, [&](Trainer& held) {
    const Adapter learned = held.adapter();
    Loss sum;
    for (const Loss& one : held.evaluate(read_examples(examples), &learned))
      sum = {sum.total + one.total, sum.tokens + one.tokens};
    set_result(loss, sum.mean());
  });
}

isotone_status isotone_trainer_publish(isotone_trainer* trainer, const char* name) {
  return with_trainer(trainer, nullptr, [&](const Trainer& held) {
    trainer->model.adapters->put(need_text(name, "name"), held.adapter());
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace isotone::c_api
