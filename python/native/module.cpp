// isotone._native: the C API, function for function. The package's Python gives it its form.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <tuple>
#include <vector>

#include "bridge.h"

namespace isotone::python {
namespace {

using Model = Owned<isotone_model, isotone_model_free>;
using Session = Owned<isotone_session, isotone_session_free>;
using Trainer = Owned<isotone_trainer, isotone_trainer_free>;
using Embedder = Owned<isotone_embedder, isotone_embedder_free>;
using Listener = const isotone_listener*;
template <class T>
using Items = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Ids = Items<int32_t>;
using NamedTensor = std::tuple<std::string, std::string, std::vector<int64_t>, Items<uint8_t>>;

// `work` takes the listener and the place for a text.
template <class Work>
nb::str text_of(nb::handle listener, const Work& work) {
  Owned<char> text;
  call(listener, [&](Listener heard) { return work(heard, text.place()); });
  return nb::str(text.get());
}

template <class Work>
std::vector<int32_t> ids_of(const Work& work) {
  Owned<int32_t> ids;
  size_t count = 0;
  call([&] { return work(ids.place(), &count); });
  return {ids.get(), ids.get() + count};
}

template <class Handle, class Work>
Handle handle_of(nb::handle listener, const Work& work) {
  Handle handle;
  call(listener, [&](Listener heard) { return work(heard, handle.place()); });
  return handle;
}

template <auto kFunction>
nb::str describe(Model& model) {
  return text_of(nb::none(), [&](Listener, char** json) { return kFunction(model.get(), json); });
}

// For a function that takes only plain arguments, and gives nothing.
template <auto kFunction, class Handle, class... Arguments>
void act(Handle& handle, Arguments... arguments) {
  call([&] { return kFunction(handle.get(), arguments...); });
}

template <auto kFunction>
void act_on_experts(Model& model, const std::vector<std::pair<int32_t, int32_t>>& ids) {
  std::vector<isotone_expert> experts;
  experts.reserve(ids.size());
  for (const auto& [layer, expert] : ids) experts.push_back({layer, expert});
  call([&] { return kFunction(model.get(), experts.data(), experts.size()); });
}

template <auto kFunction>
double loss_of(Trainer& trainer, const char* examples, nb::handle listener) {
  double loss = 0;
  call(listener, [&](Listener heard) { return kFunction(trainer.get(), examples, heard, &loss); });
  return loss;
}

void bind_loading(nb::module_& module) {
  module.def("load", [](const nb::bytes& name, const char* options, nb::handle listener) {
    return handle_of<Model>(listener, [&, path = name.c_str()](Listener heard, auto place) {
      return isotone_load(path, options, heard, place);
    });
  });
  module.def("load_from_memory", [](const char* files, const std::vector<NamedTensor>& given,
                                    const char* options, nb::handle listener) {
    std::vector<isotone_tensor> tensors;
    tensors.reserve(given.size());
    for (const auto& [name, type, shape, bytes] : given)
      tensors.push_back({name.c_str(), type.c_str(), shape.data(), shape.size(), bytes.data(), bytes.size()});
    return handle_of<Model>(listener, [&](Listener heard, auto place) {
      return isotone_load_from_memory(files, tensors.data(), tensors.size(), options, heard, place);
    });
  });
  module.def("model_info", describe<isotone_model_info>);
  module.def("model_status", describe<isotone_model_status>);
  module.def("adapter_load", act<isotone_adapter_load, Model, const char*, const char*>);
  module.def("adapter_unload", act<isotone_adapter_unload, Model, const char*>);
  module.def("adapter_save", act<isotone_adapter_save, Model, const char*, const char*>);
  module.def("experts_status", describe<isotone_experts_status>);
  module.def("experts_prefetch", act_on_experts<isotone_experts_prefetch>);
  module.def("experts_pin", act_on_experts<isotone_experts_pin>);
  module.def("experts_unpin", act_on_experts<isotone_experts_unpin>);
  module.def("experts_resize", act<isotone_experts_resize, Model, int64_t>);
  module.def("experts_clear", act<isotone_experts_clear, Model>);
}

void bind_replies(nb::module_& module) {
  module.def("chat", [](Model& model, const char* messages, const char* options, nb::handle listener) {
    return text_of(listener, [&](Listener heard, char** reply) {
      return isotone_chat(model.get(), messages, options, heard, nullptr, reply);
    });
  });
  module.def(
      "complete", [](Model& model, const std::string& prompt, const char* options, nb::handle listener) {
        return text_of(listener, [&](Listener heard, char** reply) {
          return isotone_complete(model.get(), prompt.data(), prompt.size(), options, heard, nullptr, reply);
        });
      });
  module.def("complete_tokens", [](Model& model, const Ids& ids, const char* options, nb::handle listener) {
    return text_of(listener, [&](Listener heard, char** reply) {
      return isotone_complete_tokens(model.get(), ids.data(), ids.size(), options, heard, nullptr, reply);
    });
  });
}

void bind_tokens(nb::module_& module) {
  module.def("tokenize", [](Model& model, const std::string& text) {
    return ids_of([&](int32_t** ids, size_t* count) {
      return isotone_tokenize(model.get(), text.data(), text.size(), ids, count);
    });
  });
  module.def("tokenize_chat", [](Model& model, const char* messages, const char* options) {
    return ids_of([&](int32_t** ids, size_t* count) {
      return isotone_tokenize_chat(model.get(), messages, options, ids, count);
    });
  });
  module.def("detokenize", [](Model& model, const Ids& ids) {
    Owned<char> text;
    size_t size = 0;
    call([&] { return isotone_detokenize(model.get(), ids.data(), ids.size(), text.place(), &size); });
    return nb::str(text.get(), size);
  });
  module.def("logits", [](Model& model, const Ids& ids, size_t first, nb::handle listener) {
    Owned<float> rows;
    call(listener, [&](Listener heard) {
      return isotone_logits(model.get(), ids.data(), ids.size(), first, heard, rows.place());
    });
    return to_array(std::move(rows), (ids.size() - first) * isotone_vocabulary(model.get()));
  });
  module.def("sample", [](Model& model, const Items<float>& logits, const Ids& ids, size_t generated,
                          const char* options) {
    int32_t id = 0;
    call([&] {
      return isotone_sample(model.get(), logits.data(), logits.size(), ids.data(), ids.size(), generated,
                            options, &id);
    });
    return id;
  });
}

void bind_sessions(nb::module_& module) {
  module.def("session_new", [](Model& model, const char* options) {
    return handle_of<Session>(
        nb::none(), [&](Listener, auto place) { return isotone_session_new(model.get(), options, place); });
  });
  module.def("session_fork", [](Session& session) {
    return handle_of<Session>(
        nb::none(), [&](Listener, auto place) { return isotone_session_fork(session.get(), place); });
  });
  module.def("session_tokens", [](Session& session) {
    return ids_of(
        [&](int32_t** ids, size_t* count) { return isotone_session_tokens(session.get(), ids, count); });
  });
  module.def("session_append", [](Session& session, const Ids& ids, size_t vocabulary, nb::handle listener) {
    Owned<float> row;
    call(listener, [&](Listener heard) {
      return isotone_session_append(session.get(), ids.data(), ids.size(), heard, row.place());
    });
    return to_array(std::move(row), vocabulary);
  });
  module.def("session_generate", [](Session& session, const char* options, nb::handle listener) {
    return text_of(listener, [&](Listener heard, char** reply) {
      return isotone_session_generate(session.get(), options, heard, nullptr, reply);
    });
  });
  module.def("session_roll_back", act<isotone_session_roll_back, Session, size_t>);
  module.def("session_keys_and_values", [](Session& session, int32_t layer) {
    isotone_cache_shape shape{};
    Owned<float> keys;
    Owned<float> values;
    call([&] {
      return isotone_session_keys_and_values(session.get(), layer, &shape, keys.place(), values.place());
    });
    const size_t count = static_cast<size_t>(shape.positions) * shape.heads * shape.head_size;
    return nb::make_tuple(shape.first_position, nb::make_tuple(shape.positions, shape.heads, shape.head_size),
                          to_array(std::move(keys), count), to_array(std::move(values), count));
  });
}

void bind_training(nb::module_& module) {
  module.def("train", [](const char* model, const char* data, const char* folder, const char* options,
                         nb::handle listener) {
    return text_of(listener, [&](Listener heard, char** report) {
      return isotone_train(model, data, folder, options, heard, report);
    });
  });
  module.def("trainer_new", [](Model& model, const char* options) {
    return handle_of<Trainer>(
        nb::none(), [&](Listener, auto place) { return isotone_trainer_new(model.get(), options, place); });
  });
  module.def("trainer_accumulate", loss_of<isotone_trainer_accumulate>);
  module.def("trainer_evaluate", loss_of<isotone_trainer_evaluate>);
  module.def("trainer_step", [](Trainer& trainer, double rate_scale) {
    double norm = 0;
    call([&] { return isotone_trainer_step(trainer.get(), rate_scale, &norm); });
    return norm;
  });
  module.def("trainer_publish", act<isotone_trainer_publish, Trainer, const char*>);
}

void bind_embedder(nb::module_& module) {
  module.def("embedder_load", [](const nb::bytes& name, const char* options, nb::handle listener) {
    return handle_of<Embedder>(listener, [&, path = name.c_str()](Listener heard, auto place) {
      return isotone_embedder_load(path, options, heard, place);
    });
  });
  module.def("embed", [](Embedder& embedder, const char* texts, size_t count, const char* options,
                         nb::handle listener) {
    Owned<float> rows;
    size_t dimensions = 0;
    call(listener, [&](Listener heard) {
      return isotone_embed(embedder.get(), texts, options, heard, rows.place(), &dimensions);
    });
    return nb::make_tuple(to_array(std::move(rows), count * dimensions), dimensions);
  });
  module.def("rerank", [](Embedder& embedder, const std::string& query, const char* documents, size_t count,
                          const char* options, nb::handle listener) {
    Owned<float> scores;
    call(listener, [&](Listener heard) {
      return isotone_rerank(embedder.get(), query.data(), query.size(), documents, options, heard,
                            scores.place());
    });
    return to_array(std::move(scores), count);
  });
}

void bind_all(nb::module_& module) {
  nb::set_leak_warnings(false);
  const nb::class_<Model> model(module, "Model");
  const nb::class_<Session> session(module, "Session");
  const nb::class_<Trainer> trainer(module, "Trainer");
  const nb::class_<Embedder> embedder(module, "Embedder");
  module.def("version", isotone_version);
  for (const auto bind :
       {bind_loading, bind_replies, bind_tokens, bind_sessions, bind_training, bind_embedder})
    bind(module);
}

}  // namespace
}  // namespace isotone::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's
NB_MODULE(_native, module) { isotone::python::bind_all(module); }
