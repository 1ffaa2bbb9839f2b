#include "jit/runtime/system.h"

#include <pwd.h>

#include "tests/cpp/runtime/helpers.h"

namespace einjit::jit::testing {
namespace {

TEST(System, ParsesSizes) {
  EXPECT_EQ(parse_bytes("0"), 0);
  EXPECT_EQ(parse_bytes("48K\n"), 48 << 10);
  EXPECT_EQ(parse_bytes(" 512 MiB"), 512 << 20);
  EXPECT_EQ(parse_bytes("2g"), int64_t{2} << 30);
  for (const char* bad : {"", "-1", "1.5G", "M", "3 apples", "99999999999T", "1e9"}) {
    EXPECT_EQ(parse_bytes(bad), std::nullopt) << bad;
  }
}

TEST(System, ExpandsTheHomeFolderAsAShellDoes) {
  EXPECT_TRUE(succeeds_in_child([] {
    setenv("HOME", "/absent/a [home]*", 1);
    return expand_home("~") == "/absent/a [home]*" && expand_home("~/*") == "/absent/a [home]*/*";
  }));
  EXPECT_EQ(expand_home("~root/x"), std::string(getpwnam("root")->pw_dir) + "/x");
  for (const char* same : {"", "a/~/b", "/~", "~no-such-user/x"})
    EXPECT_EQ(expand_home(same), same);
}

TEST(System, CgroupV2TakesTheTightestAncestor) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("proc/self/mountinfo", "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n");
  root.write("cg/pod/job/cpu.max", "max 100000\n");
  root.write("cg/pod/cpu.max", "150000 100000\n");
  root.write("cg/cpu.max", "400000 100000\n");
  root.write("cg/pod/job/memory.max", "4096\n");
  root.write("cg/pod/memory.max", "max\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 1.5);
  EXPECT_EQ(cgroup_memory_limit(root.path()), 4096);
}

TEST(System, CgroupV1MountedAtTheContainersOwnGroup) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/box/one\n");
  root.write("proc/self/mountinfo", "31 24 0:27 /box/one /cpu ro - cgroup cgroup rw,cpu,cpuacct\n");
  root.write("cpu/cpu.cfs_period_us", "100000\n");
  root.write("cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), std::nullopt);
  root.write("cpu/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 3);
}

TEST(System, KnowsAForkedChild) {
  EXPECT_FALSE(is_forked_process());
  EXPECT_TRUE(succeeds_in_child(is_forked_process));
}

TEST(System, DescribesTheCpu) {
  EXPECT_FALSE(cpu().name.empty());
  EXPECT_GE(cpu().l1_bytes, 8 << 10);
  EXPECT_GT(cpu().l2_bytes, cpu().l1_bytes);
  EXPECT_LE(config().isa, cpu().widest_isa);
}

}  // namespace
}  // namespace einjit::jit::testing
