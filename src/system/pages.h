// Large zeroed allocations, straight from the kernel.
#pragma once

#include <cstddef>
#include <string_view>

namespace isotone {

// Address space that becomes resident as it is touched, in huge pages where the kernel allows.
class Pages {
 public:
  Pages() = default;
  // Throws, naming `purpose` and the size, when the kernel refuses.
  Pages(size_t size, std::string_view purpose);
  ~Pages();
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // The whole pages from `offset` on leave resident memory, and are zero when they are touched again.
  void give_back_from(size_t offset) const;

 private:
  std::byte* mapping_ = nullptr;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace isotone
