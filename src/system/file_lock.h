// An exclusive lock on a file, shared with other processes through flock(2).
#pragma once

#include <string>

namespace isotone {

class FileLock {
 public:
  // Creates the file if need be, and waits for any other holder. On a file system without locks it
  // holds nothing.
  explicit FileLock(const std::string& path);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_ = -1;
};

}  // namespace isotone
