// What every platform must do alike with files, though Windows differs in nearly all of it.
#include <gmock/gmock.h>

#include <future>
#include <optional>

#include "base/digest.h"
#include "base/file.h"
#include "base/line_reader.h"
#include "base/mapped_file.h"
#include "base/partial_file.h"
#include "base/temp_folder.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Files : public testing::Test {
 protected:
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const auto& entry : fs::directory_iterator(folder.path())) {
      all.push_back(entry.path().filename().string());
    }
    return all;
  }

  test::TempDir folder;
};

TEST_F(Files, KeepEveryByteAndNamesInAnyScript) {
  const std::string content("a\r\n\x1a\0\nb", 7);
  EXPECT_EQ(read_file(folder.write("é-模型-🙂", content)), content);
  EXPECT_THAT(names(), ElementsAre("é-模型-🙂"));
}

TEST_F(Files, FailInTheSameWords) {
  EXPECT_THAT(test::error_of([&] { read_file(folder.path() / "模型"); }),
              testing::EndsWith("模型: No such file or directory."));
  EXPECT_THAT(test::error_of([&] { read_file(folder.path()); }), HasSubstr("Is a directory"));
  fs::create_directory(folder.path() / "empty");
  EXPECT_THAT(test::error_of([&] { folder.write("empty", "a"); }), HasSubstr("Is a directory"));
  EXPECT_THAT(names(), ElementsAre("empty"));
}

TEST_F(Files, AreReplacedWhileOpenAndMapped) {
  const fs::path path = folder.write("weights", "old");
  {
    MappedFile mapping(std::make_shared<const InputFile>(path));
    const MappedFile::Part part = mapping.fetch(0, 3);
    write_file(path, "new");
    EXPECT_EQ(read_file(path), "new");
    EXPECT_EQ(mapping.check(), MappedFile::State::unchanged);
    EXPECT_EQ(xxh3(part.bytes), xxh3("old"));
  }
  EXPECT_THAT(names(), ElementsAre("weights"));
}

TEST_F(Files, ALockedOneIsStillReadAndKeepsItsLockThroughARename) {
  const fs::path path = folder.write("records", "one\ntorn");
  const fs::path target = folder.path() / "done";
  PartialFile file(path);
  ASSERT_TRUE(file.try_lock());
  EXPECT_FALSE(PartialFile(path).try_lock());
  EXPECT_EQ(LineReader(path, 9).next()->text, "one");
  file.truncate(4);
  file.append("two\n");
  file.finish_as(target);
  EXPECT_TRUE(file.is_at(target));
  EXPECT_FALSE(PartialFile(target).try_lock());
  EXPECT_EQ(read_file(target), "one\ntwo\n");
}

TEST_F(Files, ALockWaitsForItsHolder) {
  std::optional<FileLock> first;
  first.emplace(folder.path() / "lock", [] { FAIL(); });
  const FileLock second(folder.path() / "lock", [&] { first.reset(); });
  EXPECT_FALSE(first);
}

TEST_F(Files, AFolderTakesThePlaceOfAnEmptyOneAndTheNextWriterFindsItWhole) {
  const fs::path target = folder.path() / "模型";
  fs::create_directory(target);
  std::future<std::string> second;  // It must outlast the first, for which it waits.
  std::optional<TempFolder> first(target);
  first->check_target();
  second = std::async(std::launch::async,
                      [&] { return test::error_of([&] { TempFolder(target).check_target(); }); });
  write_file(first->path() / "weights", "a");
  first->publish();
  first.reset();
  EXPECT_THAT(second.get(), HasSubstr("already exists"));
  EXPECT_EQ(read_file(target / "weights"), "a");
  EXPECT_THAT(names(), ElementsAre("模型"));
}

// The values are those of xxHash's own Python package.
TEST(Xxh3, IsTheSameWholeAndInParts) {
  EXPECT_EQ(xxh3(""), 0x2D06800538D394C2U);
  const std::string text(300'000, 'a');
  EXPECT_EQ(xxh3(text), 0x992858186C1E2E2AU);
  const test::TempDir folder;
  EXPECT_EQ(xxh3_of_file(folder.write("text", text)), 0x992858186C1E2E2AU);
}

}  // namespace
}  // namespace plait
