// Threads and memory, as read from made-up /proc and /sys trees.
#include "base/linux/system_files.h"

#include <gtest/gtest.h>

#include <numeric>

#include "base/units.h"
#include "support/files.h"

namespace plait {
namespace {

class Machine : public testing::Test {
 protected:
  // 16 cores of two threads each, and 100 GiB free.
  Machine() : all_cpus(32) {
    std::iota(all_cpus.begin(), all_cpus.end(), 0);
    for (const int cpu : all_cpus) {
      root.write(
          "sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          std::to_string(cpu % 16) + "," + std::to_string(cpu % 16 + 16) + "\n");
    }
    root.write("proc/meminfo",
               "MemTotal: 134217728 kB\nMemFree: 1024 kB\nMemAvailable:   104857600 kB\n");
  }

  void join_version_2(const std::string& group) {
    root.write("proc/self/cgroup", "0::" + group + "\n");
    root.write("proc/self/mountinfo",
               "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
  }
  void join_version_1_as_docker_does() {
    root.write("proc/self/cgroup",
               "5:cpuset:/other\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
    root.write("proc/self/mountinfo",
               "1 0 0:1 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
               "2 0 0:2 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  }
  void set(const std::string& file, const std::string& value) {
    root.write("sys/fs/cgroup/" + file, value + "\n");
  }
  static std::string gib(int count) { return std::to_string(count * kGiB); }

  int threads() const { return read_topology(all_cpus, root.path()).usable_threads(); }
  std::int64_t free_bytes() const { return free_memory(root.path()).value().bytes; }

  test::TempDir root;
  std::vector<int> all_cpus;
};

TEST_F(Machine, RanksDivideCoresNodeByNodeButOnlyIfThereAreSeveralNodes) {
  EXPECT_EQ(read_topology(all_cpus, root.path()).numa_partition(1, 2), all_cpus);
  root.write("sys/devices/system/node/node0/cpulist", "0-3,8-11,16-19,24-27\n");
  root.write("sys/devices/system/node/node1/cpulist", "4-7,12-15,20-23,28-31\n");
  EXPECT_EQ(read_topology(all_cpus, root.path()).numa_partition(1, 4),
            (std::vector{8, 24, 9, 25, 10, 26, 11, 27}));
  EXPECT_EQ(read_topology(all_cpus, root.path()).numa_partition(2, 4),
            (std::vector{4, 20, 5, 21, 6, 22, 7, 23}));
  const std::vector one_node = {4, 5, 6, 7};
  EXPECT_EQ(read_topology(one_node, root.path()).numa_partition(0, 2), one_node);
}

TEST_F(Machine, GivesAThreadToEachPhysicalCoreInTheAffinityMask) {
  EXPECT_EQ(threads(), 16);
  EXPECT_EQ(read_topology(std::vector{0, 1, 16}, root.path()).usable_threads(), 2);
}

TEST_F(Machine, LeavesOutIntelsEfficiencyCoresUnlessTheyFarOutnumberTheRest) {
  root.write("sys/devices/cpu_atom/cpus", "6-15,22-31\n");
  EXPECT_EQ(threads(), 6);
  EXPECT_EQ(read_topology(std::vector{6, 7, 15}, root.path()).usable_threads(), 3);
  root.write("sys/devices/cpu_atom/cpus", "2,3-15,18-31\n");
  EXPECT_EQ(threads(), 16);
}

TEST_F(Machine, UsesAPhonesBigAndMiddleCoresButNotItsLittleOnes) {
  const auto threads_for = [&](const std::vector<int>& capacities) {
    for (size_t cpu = 0; cpu < capacities.size(); ++cpu) {
      root.write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cpu_capacity",
                 std::to_string(capacities[cpu]) + "\n");
    }
    return read_topology(std::span(all_cpus).first(capacities.size()), root.path())
        .usable_threads();
  };
  EXPECT_EQ(threads_for({280, 280, 280, 850, 850, 850, 850, 1024}), 5);
  EXPECT_EQ(threads_for({530, 530, 530, 530, 1024, 1024, 1024, 1024}), 4);
  EXPECT_EQ(threads_for({1024, 1024, 1024, 1024, 1024, 1024, 990, 990}), 8);
}

TEST_F(Machine, AContainerAllowedTwoCpusOnALargeHostGetsTwoThreads) {
  join_version_2("/pods/one");
  set("pods/one/cpu.max", "max 100000");
  EXPECT_EQ(threads(), 16);
  set("pods/cpu.max", "250000 100000");
  EXPECT_EQ(threads(), 2);
  set("pods/one/cpu.max", "20000 100000");
  EXPECT_EQ(threads(), 1);
}

TEST_F(Machine, FileCacheInAContainerCountsAsFree) {
  join_version_2("/");
  set("memory.max", "max");
  EXPECT_EQ(free_bytes(), 100 * kGiB);
  EXPECT_EQ(free_memory(root.path())->limit, "");

  set("memory.max", gib(8));
  set("memory.current", gib(8));
  set("memory.stat", "anon " + gib(1) + "\ninactive_file " + gib(4) + "\nactive_file " + gib(3));
  EXPECT_EQ(free_bytes(), 7 * kGiB);
  EXPECT_EQ(free_memory(root.path())->limit, "the cgroup's limit");
}

TEST_F(Machine, ReadsVersion1Groups) {
  join_version_1_as_docker_does();
  set("cpu,cpuacct/cpu.cfs_period_us", "100000");
  set("cpu,cpuacct/cpu.cfs_quota_us", "-1");
  set("memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(threads(), 16);
  EXPECT_EQ(free_bytes(), 100 * kGiB);

  set("cpu,cpuacct/cpu.cfs_quota_us", "300000");
  set("memory/memory.limit_in_bytes", gib(8));
  set("memory/memory.usage_in_bytes", gib(5));
  set("memory/memory.stat",
      "inactive_file 0\ntotal_inactive_file " + gib(2) + "\ntotal_active_file " + gib(1));
  EXPECT_EQ(threads(), 3);
  EXPECT_EQ(free_bytes(), 6 * kGiB);
}

TEST_F(Machine, ObeysTheLimitOfAVersion1AncestorThatIsNotMounted) {
  join_version_1_as_docker_does();
  set("memory/memory.limit_in_bytes", "9223372036854771712");
  set("memory/memory.usage_in_bytes", gib(1));
  set("memory/memory.stat", "cache 0\nhierarchical_memory_limit " + gib(3));
  EXPECT_EQ(free_bytes(), 2 * kGiB);
}

TEST_F(Machine, ObeysUlimitsLessWhatIsReservedAlready) {
  const auto set_limits = [&](const std::string& address_space, const std::string& data) {
    root.write("proc/self/limits", "Max data size    " + data + "  unlimited  bytes\n" +
                                       "Max stack size   1048576  unlimited  bytes\n" +
                                       "Max address space   " + address_space + "  unlimited\n");
  };
  root.write("proc/self/status", "VmSize:\t 2097152 kB\nVmData:\t 1048576 kB\n");
  set_limits("unlimited", "unlimited");
  EXPECT_EQ(free_bytes(), 100 * kGiB);
  set_limits(gib(8), "unlimited");
  EXPECT_NEAR(free_bytes(), 6 * kGiB - 8 * kMiB, 7 * kMiB);
  EXPECT_EQ(free_memory(root.path())->limit, "ulimit -v");
  set_limits(gib(8), gib(4));
  EXPECT_NEAR(free_bytes(), 3 * kGiB - 8 * kMiB, 7 * kMiB);
  set_limits(gib(1), gib(4));
  EXPECT_EQ(free_bytes(), 0);
}

TEST_F(Machine, CopesWithASystemThatSaysNothing) {
  const test::TempDir empty;
  EXPECT_EQ(read_topology(all_cpus, empty.path()).usable_threads(), 32);
  EXPECT_FALSE(free_memory(empty.path()));
  EXPECT_FALSE(allowed_cpus().empty());
}

TEST(GpuFiles, ADisplayChipIsNoGpu) {
  const test::TempDir root;
  EXPECT_FALSE(may_have_gpu(root.path()));
  root.write("dev/dri/card0", "");
  EXPECT_FALSE(may_have_gpu(root.path()));
  root.write("dev/dri/renderD128", "");
  EXPECT_TRUE(may_have_gpu(root.path()));
}

}  // namespace
}  // namespace plait
