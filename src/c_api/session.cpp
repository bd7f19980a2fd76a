#include "isotone/session.h"

#include "c_api/options.h"

struct isotone_session {
  isotone_session(isotone_model from, isotone::Session start)
      : model(std::move(from)), session(std::move(start)) {}

  isotone_model model;
  isotone::Session session;
  std::recursive_mutex turn;  // a listener may read the session that calls it
};

namespace isotone::c_api {
namespace {

template <class Work>
isotone_status in_turn(isotone_session* session, const isotone_listener* listener, const Work& work) {
  return guard(listener, [&](Call& call) {
    const std::scoped_lock lock(need(session, "session").turn);
    work(call);
  });
}

}  // namespace

#pragma GCC visibility push(default)  // in a namespace, a definition does not inherit that of isotone.h
extern "C" {

isotone_status isotone_session_new(isotone_model* model, const char* options, isotone_session** session) {
  return guard([&] {
    const Argument given = Argument::options(options);
    given.allow_only({"adapters"});
    auto adapters = read_adapter_uses(given["adapters"], need(model, "model"));
    give_handle(session,
                std::make_unique<isotone_session>(*model, Session(model->model, std::move(adapters))));
  });
}

isotone_status isotone_session_fork(isotone_session* session, isotone_session** fork) {
  return in_turn(session, nullptr, [&](Call&) {
    give_handle(fork, std::make_unique<isotone_session>(session->model, session->session.fork()));
  });
}

void isotone_session_free(isotone_session* session) { delete session; }

isotone_status isotone_session_tokens(isotone_session* session, int32_t** ids, size_t* count) {
  return in_turn(session, nullptr, [&](Call&) { give(ids, session->session.tokens(), count); });
}

isotone_status isotone_session_append(isotone_session* session, const int32_t* ids, size_t count,
                                      const isotone_listener* listener, float** logits) {
  return in_turn(session, listener, [&](Call& call) {
    const std::vector<float> row =
        session->session.append(need_items(ids, count, "ids"), [&] { return call.cancelled(); });
    if (row.empty()) call.leave_if_cancelled();
    give(logits, row);
  });
}

isotone_status isotone_session_generate(isotone_session* session, const char* options,
                                        const isotone_listener* listener, char** text, char** reply) {
  return in_turn(session, listener, [&](Call& call) {
    give_reply(session->session.generate(read_generate_options(options, session->model, call)), text, reply);
  });
}

isotone_status isotone_session_roll_back(isotone_session* session, size_t length) {
  return in_turn(session, nullptr, [&](Call&) { session->session.roll_back(length); });
}

isotone_status isotone_session_keys_and_values(isotone_session* session, int32_t layer,
                                               isotone_cache_shape* shape, float** keys, float** values) {
  return in_turn(session, nullptr, [&](Call&) {
    const KeysAndValues read = session->session.keys_and_values(layer);
    Result<float> copy(keys, read.keys);
    give(values, read.values);
    copy.hand_over();
    set_result(shape, isotone_cache_shape{read.first_position, read.positions, read.heads, read.head_size});
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace isotone::c_api
