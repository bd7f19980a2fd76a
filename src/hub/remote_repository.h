// One repository on the hub: its current commit, its listing and its files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "hub/http.h"
#include "hub/hub.h"
#include "hub/listing.h"
#include "hub/settings.h"

namespace isotone {

class RemoteRepository {
 public:
  RemoteRepository(const HubSettings& settings, std::string repository);

  std::string current_commit();
  std::vector<HubFile> list(const std::string& commit);

  // Fills BLOB.incomplete from where it ends, checks it, and renames it. The caller holds the lock.
  void download(const std::string& commit, const HubFile& file, const std::filesystem::path& blob,
                const HubOptions& options);

 private:
  struct Page {
    std::string body;
    std::string link;
  };

  Page get_page(const std::string& url);
  // `subject` is the repository, or the file that was asked for.
  [[noreturn]] void explain(const HttpResult& result, std::string_view subject) const;

  std::string endpoint_;
  std::string repository_;
  HttpClient http_;
};

}  // namespace isotone
