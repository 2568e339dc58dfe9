#include "image/decode.h"

#include <gmock/gmock.h>

#include <random>

#include "cases.h"
#include "support/errors.h"

namespace plait::image {
namespace {

using namespace std::string_literals;
using test::error_of;
using ::testing::AllOf;
using ::testing::HasSubstr;

std::string sample(const std::string& name) { return sample_files().at(name).bytes; }

std::string probe_error(const std::string& file) {
  return error_of([&] { probe(file); });
}

std::string decode_error(const std::string& file) {
  return error_of([&] { decode(file); });
}

std::string big(std::uint32_t value, int bytes = 4) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  const std::uint32_t crc =
      crc_of({reinterpret_cast<const std::uint8_t*>(body.data()), body.size()});
  return big(static_cast<std::uint32_t>(data.size())) + body + big(crc);
}

// At level 0 the result is as long as the zeros.
std::string deflated_zeros(size_t count, int level = 1) {
  const std::vector<Bytef> zeros(count);
  uLongf size = compressBound(count);
  std::string packed(size, '\0');
  compress2(reinterpret_cast<Bytef*>(packed.data()), &size, zeros.data(), count, level);
  return packed.substr(0, size);
}

std::string grey_png(int width, int height, const std::string& chunks) {
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR", big(width) + big(height) + "\x08\0\0\0\0"s) +
         chunks + png_chunk("IEND", "");
}

std::string jpeg_claiming(std::string file, int width, int height) {
  const size_t frame = std::min(file.find("\xFF\xC0"), file.find("\xFF\xC2"));
  return file.replace(frame + 5, 4, big(height, 2) + big(width, 2));
}

TEST(Decode, GivesPillowsPixels) {
  ASSERT_GT(sample_files().size(), 50);
  for (const auto& [name, file] : sample_files()) {
    SCOPED_TRACE(name);
    const Bitmap bitmap = decode(file.bytes);
    EXPECT_EQ(probe(file.bytes).size, file.size);
    EXPECT_LT(probe(file.bytes).decoder_bytes, 20 * file.size.area() + (1 << 20));
    EXPECT_EQ(bitmap.size, file.size);
    EXPECT_EQ(crc_of(bitmap.rgb), file.crc);
  }
}

TEST(Probe, RefusesAFileThatIsCutAnywhere) {
  for (const char* name : {"progressive.jpg", "turned-6.jpg", "palette-2.png", "lossy-alpha.webp",
                           "animated.webp", "no-trailer.gif"}) {
    const std::string file = sample(name);
    for (size_t size = 12; size < file.size(); ++size) {
      ASSERT_THAT(probe_error(file.substr(0, size)), HasSubstr("cut short")) << name << size;
    }
  }
  const std::string animation = sample("animated.gif");
  EXPECT_THAT(probe_error(animation.substr(0, animation.size() - 9)), HasSubstr("cut short"));
}

TEST(Probe, IsNotFooledByTheEndOfAPreview) {
  const std::string file = sample("phone.jpg");
  const size_t end = file.find("\xFF\xD9", file.find("\xFF\xD9") + 2);
  EXPECT_THAT(probe_error(file.substr(0, end)), HasSubstr("cut short"));
  EXPECT_THAT(probe_error(file.substr(0, end - 9) + file.substr(end + 2)), HasSubstr("cut short"));
}

TEST(Decode, RefusesPixelsThatAreMissing) {
  const std::string jpeg = sample("plain.jpg");
  EXPECT_THAT(decode_error(jpeg.substr(0, jpeg.size() - 30) + "\xFF\xD9"),
              AllOf(HasSubstr("JPEG file is corrupt"), HasSubstr("premature end")));
  EXPECT_THAT(decode_error(grey_png(9, 9, png_chunk("IDAT", deflated_zeros(50)))),
              HasSubstr("PNG file is corrupt"));
  std::string gif = sample("plain.gif");
  gif[gif.find(",\0\0\0\0"s) + 7] += 9;  // The frame's height.
  EXPECT_THAT(decode_error(gif), HasSubstr("GIF file is corrupt"));
  std::string webp = sample("lossless.webp");
  webp[23] += 1;  // 4 more rows.
  EXPECT_THAT(decode_error(webp), HasSubstr("WebP file is corrupt"));
}

TEST(Probe, ChecksAPngsChecksums) {
  std::string file = sample("rgb-8.png");
  file[file.size() / 2] ^= 1;
  EXPECT_THAT(probe_error(file), HasSubstr("checksum"));
}

TEST(Probe, TakesTheLargestPhotographsAndNoMore) {
  const std::string filler = png_chunk("IDAT", std::string(250'000, 'x'));
  const Info info = probe(grey_png(16320, 12240, filler));
  EXPECT_EQ(info.size, (Size{16320, 12240}));
  EXPECT_LT(info.decoder_bytes, 1 << 20);
  EXPECT_THAT(probe_error(grey_png(16000, 16000, filler)),
              AllOf(HasSubstr("16000 by 16000"), HasSubstr("250,000,000")));
  EXPECT_THAT(probe_error(grey_png(1, 70000, filler)), HasSubstr("65,500"));
  EXPECT_THAT(probe_error(grey_png(-1, -1, filler)), HasSubstr("Scale it down"));
  EXPECT_THAT(probe_error(grey_png(0, 5, filler)), HasSubstr("no pixels"));
  EXPECT_THAT(probe_error(jpeg_claiming(sample("plain.jpg"), 60000, 60000)), HasSubstr("limit"));
  EXPECT_THAT(probe_error(sample("plain.gif").replace(6, 4, "\xFF\x7F\xFF\x7F")),
              HasSubstr("limit"));
  EXPECT_THAT(probe_error(sample("turned.webp").replace(24, 3, "\xFF\xFF\xFF")),
              HasSubstr("limit"));
}

TEST(Probe, RefusesASizeThatTheFileIsTooShortFor) {
  EXPECT_THAT(probe_error(jpeg_claiming(sample("progressive.jpg"), 9000, 9000)),
              HasSubstr("cut short"));
  EXPECT_THAT(probe_error(grey_png(9000, 9000, png_chunk("IDAT", deflated_zeros(90)))),
              HasSubstr("cut short"));
}

TEST(Probe, CountsAProgressiveJpegsCoefficients) {
  const auto bytes_for = [](const std::string& name) {
    std::string file = jpeg_claiming(sample(name), 4000, 3000);
    return probe(file.insert(file.size() - 2, 100'000, '\0')).decoder_bytes;
  };
  EXPECT_LT(bytes_for("plain.jpg"), 1 << 20);
  EXPECT_NEAR(bytes_for("progressive.jpg"), 4000 * 3000 * 1.5 * 2, 1 << 20);
}

TEST(Probe, CountsALosslessWebpsTables) {
  std::string stream(24, '\0');
  int position = 0;
  const auto put = [&](int value, int bits) {
    for (int bit = 0; bit < bits; ++bit, ++position) {
      stream[position / 8] |= static_cast<char>((value >> bit & 1) << position % 8);
    }
  };
  put(0x2F, 8);
  put(1023 << 14 | 1023, 28);  // The sides, less one.
  put(0, 6);                   // No alpha, version 0, no transform and no color cache.
  put(1, 5);                   // An image of group numbers, for blocks of 4 by 4.
  for (const int only_symbol : {255, 255, 0, 0, 0}) put(only_symbol << 3 | 0b101, 11);
  EXPECT_GT(probe("RIFF\x24\0\0\0WEBPVP8L\x18\0\0\0"s + stream).decoder_bytes, 65536 * 12000);
}

TEST(Probe, RefusesEndlessScans) {
  std::string file = sample("progressive.jpg");
  const size_t last = file.rfind("\xFF\xDA");
  const std::string scan = file.substr(last, file.size() - 2 - last);
  for (int copy = 0; copy < 100; ++copy) file.insert(last, scan);
  EXPECT_THAT(probe_error(file), HasSubstr("over 100 scans"));
}

TEST(Decode, InflatesOnlyPixels) {
  // Were the profile inflated, it would be found to be no deflate stream at all.
  const std::string profile = png_chunk("iCCP", "p\0\0"s + std::string(9 << 20, 'x'));
  const std::string pixels = png_chunk("IDAT", deflated_zeros(6));
  EXPECT_EQ(decode(grey_png(2, 2, profile + pixels)).rgb, std::vector<std::uint8_t>(12));
  EXPECT_THAT(decode_error(grey_png(2, 2, png_chunk("IDAT", deflated_zeros(1 << 20, 0)))),
              HasSubstr("more data than pixels"));
}

TEST(Probe, NamesOtherFormatsWithTheCure) {
  const std::pair<std::string, const char*> cases[] = {
      {"\0\0\0\x18"s + "ftypheic\0\0\0\0mif1heic"s, "a HEIC image.*Export it as JPEG"},
      {"\0\0\0\x18"s + "ftypmif1\0\0\0\0mif1avif"s, "an AVIF image.*Convert it"},
      {"\0\0\0\x14"s + "ftypqt  \0\0\0\0qt  "s, "a video"},
      {"II*\0\x08\0\0\0"s, "a TIFF"},
      {"MM\0*\0\0\0\x08"s, "a TIFF"},
      {"BM\x46\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0"s, "a BMP"},
      {"\xEF\xBB\xBF<?xml version=\"1.0\"?>\n<svg/>", "an SVG.*Render it"},
      {"%PDF-1.7\n", "a PDF.*each page"},
      {"<!DOCTYPE html><body><svg/>", "a web page"},
      {"BMW sells cars, and has for years", "no known image format"},
      {"", "empty"},
      {sample("plain.jpg").replace(sample("plain.jpg").find("\xFF\xC0") + 4, 1, "\x0C"),
       "of 12 bits"}};
  for (const auto& [file, pattern] : cases) {
    EXPECT_THAT(probe_error(file), ::testing::ContainsRegex(pattern));
  }
}

TEST(Decode, RefusesADamagedFileOrGivesTheProbedSize) {
  std::mt19937 random(1);
  for (const auto& [name, file] : sample_files()) {
    for (int round = 0; round < 30; ++round) {
      std::string damaged = file.bytes;
      damaged[random() % damaged.size()] ^= static_cast<char>(1 << random() % 8);
      error_of([&] {
        const Size size = probe(damaged).size;
        if (size.area() > 100'000) return;
        EXPECT_EQ(decode(damaged).size, size);
      });
    }
  }
}

}  // namespace
}  // namespace plait::image
