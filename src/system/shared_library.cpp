#include "system/shared_library.h"

#include <dlfcn.h>

#include <utility>

#include "base/fail.h"

namespace isotone {

SharedLibrary::SharedLibrary(std::string name, std::string remedy)
    : name_(std::move(name)),
      remedy_(std::move(remedy)),
      handle_(dlopen(name_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) fail("{}; {}", dlerror(), remedy_);
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("{}: has no function {}; {}", name_, name, remedy_);
  return address;
}

}  // namespace isotone
