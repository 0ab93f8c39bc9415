#include <gtest/gtest.h>

#include "experiments/cluster/machine.h"
#include "tests/support/files/scratch.h"

namespace starling::machine_test {
namespace {

ControlGroupLimits limits_with(const std::map<std::string, std::string>& files) {
  const Scratch root;
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.path(path)).parent_path());
    root.write(path, text);
  }
  return control_group_limits(root.path());
}

TEST(ControlGroups, AJobsLimitsHoldForItsTasks) {
  const ControlGroupLimits limits = limits_with(
      {{"proc/self/cgroup", "0::/slurm/job_7/step_0/task_1\n"},
       {"proc/self/mountinfo",
        "22 1 0:21 / /proc rw shared:5 - proc proc rw\n"
        "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"},
       {"sys/fs/cgroup/slurm/job_7/memory.max", "4000\n"},
       {"sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000\n"},
       {"sys/fs/cgroup/slurm/job_7/step_0/memory.max", "9000\n"},
       {"sys/fs/cgroup/slurm/job_7/step_0/task_1/memory.max", "max\n"},
       {"sys/fs/cgroup/slurm/job_7/step_0/task_1/cpu.max", "max 100000\n"},
       {"sys/fs/cgroup/slurm/job_8/memory.max", "1\n"}});
  EXPECT_EQ(limits.bytes, 4000);
  EXPECT_EQ(limits.cores, 2.5);
}

TEST(ControlGroups, VersionOneHasAMountForEachController) {
  const ControlGroupLimits limits = limits_with(
      {{"proc/self/cgroup", "5:cpuset:/other\n4:memory:/jobs/7\n3:cpu,cpuacct:/docker/abc\n0::/\n"},
       {"proc/self/mountinfo",
        "31 23 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 23 0:28 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        "33 23 0:29 /docker/abc /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
       {"sys/fs/cgroup/memory/jobs/7/memory.limit_in_bytes", "1073741824\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.bytes, 1 << 30);
  EXPECT_EQ(limits.cores, 0.5);
}

TEST(ControlGroups, MayBeAbsentOrSetNoLimit) {
  EXPECT_FALSE(limits_with({}).bytes);
  const ControlGroupLimits limits =
      limits_with({{"proc/self/cgroup", "1:cpu:/\n"},
                   {"proc/self/mountinfo", "33 23 0:29 / /cpu rw - cgroup cgroup rw,cpu\n"},
                   {"cpu/cpu.cfs_quota_us", "-1\n"},
                   {"cpu/cpu.cfs_period_us", "100000\n"}});
  EXPECT_FALSE(limits.cores);
}

}  // namespace
}  // namespace starling::machine_test
