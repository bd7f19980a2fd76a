// Checks each request, and takes it to its route. Used only from the thread that runs the sockets.
#pragma once

#include <memory>

#include "server/call.h"

namespace isotone::server {

class Service {
 public:
  // `options` must outlive it.
  Service(const ServerOptions& options, Models models);

  // Throws HttpError if the head of a request is enough to refuse it.
  void admit(const HttpRequest& head) const;
  // Of a request that was admitted. Returns at once.
  void answer(const std::shared_ptr<Exchange>& exchange);
  void refuse(const std::shared_ptr<Exchange>& exchange, const HttpError& error);
  // The client has left.
  void abandon(Exchange& exchange);

 private:
  std::shared_ptr<Call> make_call(const std::shared_ptr<Exchange>& exchange);

  Site site_;
};

}  // namespace isotone::server
