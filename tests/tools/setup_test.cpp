#include "sim/io/files.h"
#include "tests/support/assertions.h"
#include "tests/support/files/local_server.h"
#include "tests/support/files/process.h"

namespace starling::setup_test {
namespace {

/// Looks for an installer on a machine that has none, with `served` standing in for the release.
Finished find_installer(const Scratch& home, const std::string& served,
                        const std::string& expected) {
  const LocalServer server([&](const std::string&) { return LocalServer::ok(served); });
  const std::string script = R"(
    mkdir bin && for tool in dirname mkdir curl wget sha256sum rm mv chmod; do
      if path=$(type -P $tool); then ln -s "$path" bin/; fi
    done
    PATH=$PWD/bin; source "$0"; MICROMAMBA_SHA256=$1; find_installer && "$INSTALLER")";
  return Process(home.path(),
                 {"STARLING_CACHE=cache", "STARLING_MICROMAMBA_URL=" + server.url(), "bash", "-c",
                  script, source_path("tools/setup/environment.sh"), sha256(expected)})
      .wait();
}

TEST(Setup, AFetchedInstallerRunsOnlyIfItsHashIsRight) {
  const std::string genuine = "#!/bin/sh\necho genuine\n";
  EXPECT_EQ(find_installer(Scratch(), genuine, genuine).out, "genuine\n");

  const Scratch home;
  const Finished forged = find_installer(home, "#!/bin/sh\necho forged\n", genuine);
  EXPECT_EQ(forged.out, "");
  EXPECT_TRUE(says(forged.err, {"expected SHA-256"}));
  EXPECT_TRUE(std::filesystem::is_empty(home.path("cache/bin")));
}

}  // namespace
}  // namespace starling::setup_test
