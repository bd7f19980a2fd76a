// A library that is loaded on first use, and stays loaded.
#pragma once

#include <string>

namespace isotone {

class SharedLibrary {
 public:
  // Throws, with `remedy` at the end of the message, when the library or a function is missing.
  SharedLibrary(std::string name, std::string remedy);

  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string name_;
  std::string remedy_;
  void* handle_ = nullptr;
};

}  // namespace isotone
