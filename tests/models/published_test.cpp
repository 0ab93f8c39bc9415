#include "models/data/sets/published.h"

#include "sim/io/files.h"
#include "tests/support/assertions.h"
#include "tests/support/files/local_server.h"
#include "tests/support/files/scratch.h"

namespace starling::published_test {
namespace {

PublishedSet set_at(const LocalServer& server) {
  return {.name = "tiny",
          .files = {{"file", sha256("content")}},
          .urls = {server.url() + "a/", server.url() + "b/"}};
}

TEST(Published, IsDownloadedOnceAndAgainIfTheCacheIsDamaged) {
  const LocalServer server([](const std::string&) { return LocalServer::ok(gzipped("content")); });
  const Scratch cache;
  for (int use = 0; use < 2; ++use)
    EXPECT_EQ(fetch(set_at(server), cache.path())[0].view, "content");
  EXPECT_EQ(server.requests(), 1);
  cache.write("file", "contend");
  EXPECT_EQ(fetch(set_at(server), cache.path())[0].view, "content");
  EXPECT_EQ(contents(cache.path("file")), "content");
}

TEST(Published, ABrokenTransferIsTriedAgain) {
  const LocalServer server([tries = 0](const std::string& path) mutable {
    const std::string whole = LocalServer::ok(gzipped("content"));
    if (path != "/a/file.gz") return LocalServer::status(404);
    if (++tries == 1) return LocalServer::status(503);
    return tries == 2 ? whole.substr(0, whole.size() - 5) : whole;
  });
  EXPECT_EQ(fetch(set_at(server), Scratch().path())[0].view, "content");
}

TEST(Published, OtherContentIsNeverUsedAndTheMessageSaysWhatToPutWhere) {
  const LocalServer server([](const std::string& path) {
    return path == "/a/file.gz" ? LocalServer::ok(gzipped("forged")) : LocalServer::status(404);
  });
  const Scratch cache;
  EXPECT_TRUE(refuses([&] { fetch(set_at(server), cache.path()); },
                      {"SHA-256", "404", "Put these files in " + cache.path(), "file.gz"}));
  EXPECT_TRUE(std::filesystem::is_empty(cache.path()));
}

TEST(Published, TheEnvironmentChoosesTheCertificates) {
  const LocalServer server([](const std::string&) { return LocalServer::status(400); });
  PublishedSet set = set_at(server);
  set.urls = {"https" + server.url().substr(4)};
  // NOLINTBEGIN(concurrency-mt-unsafe): the server's thread reads no variable.
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const Scratch cache;
    setenv(variable, cache.path("missing.pem").c_str(), 1);
    EXPECT_TRUE(refuses([&] { fetch(set, cache.path()); }, {cache.path("missing.pem")}))
        << variable;
    unsetenv(variable);
  }
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace
}  // namespace starling::published_test
