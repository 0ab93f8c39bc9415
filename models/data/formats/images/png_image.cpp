#include <png.h>

#include <charconv>
#include <cstring>
#include <span>
#include <sstream>
#include "models/data/formats/images/image.h"

namespace starling {
namespace {

/// libpng reports a fault by a long jump, so all that needs destroying is a member here.
class PngDecoder {
 public:
  explicit PngDecoder(std::string_view bytes)
      : rest_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                    [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, take_bytes);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage decode(const std::string& source) {
    if (setjmp(png_jmpbuf(png_)) != 0)
      throw InputError({source}, "this PNG image is damaged: " + fault_);
    png_read_info(png_, info_);
    Image& image = stored_.image;
    image.height = static_cast<int>(png_get_image_height(png_, info_));
    image.width = static_cast<int>(png_get_image_width(png_, info_));
    require_modest_image(image.height, image.width, source);
    stored_.had_16_bits = png_get_bit_depth(png_, info_) == 16;
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image.channels = png_get_channels(png_, info_);
    const std::size_t row_bytes = png_get_rowbytes(png_, info_);
    image.pixels.resize(row_bytes * image.height);
    for (int row = 0; row < image.height; ++row) rows_.push_back(&image.pixels[row * row_bytes]);
    png_read_image(png_, rows_.data());
    png_read_end(png_, info_);
    keep_texts();
    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &length, &exif) != 0) stored_.exif.assign(exif, exif + length);
    if (image.channels % 2 == 0) drop_alpha();
    return std::move(stored_);
  }

 private:
  static void fail(png_structp png, const char* fault) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->fault_ = fault;
    png_longjmp(png, 1);
  }

  static void take_bytes(png_structp png, png_bytep into, std::size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is cut short");
    std::memcpy(into, rest.data(), count);
    rest.remove_prefix(count);
  }

  void keep_texts() {
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      const std::string_view key = text.key;
      if (key == "XML:com.adobe.xmp") stored_.xmp = text.text;
      if (key == "Raw profile type exif") keep_hexadecimal_exif(text.text);
    }
  }

  /// ImageMagick writes the profile's name, its length, and then lines of digits.
  void keep_hexadecimal_exif(const char* profile) {
    std::istringstream words(profile);
    std::string line;
    words >> line >> line;
    while (words >> line) {
      for (std::size_t at = 0; at + 1 < line.size(); at += 2) {
        std::uint8_t byte = 0;
        std::from_chars(&line[at], &line[at + 2], byte, 16);
        stored_.exif += static_cast<char>(byte);
      }
    }
    if (stored_.exif.starts_with("Exif")) stored_.exif.erase(0, 6);
  }

  void drop_alpha() {
    Image& image = stored_.image;
    const std::size_t stride = image.channels--;
    std::size_t kept = 0;
    for (std::size_t at = 0; at < image.pixels.size(); ++at) {
      if (at % stride + 1 < stride) {
        image.pixels[kept++] = image.pixels[at];
      } else if (image.pixels[at] != 255) {
        stored_.had_transparency = true;
      }
    }
    image.pixels.resize(kept);
  }

  std::string_view rest_;
  std::string fault_;
  png_structp png_;
  png_infop info_;
  StoredImage stored_;
  std::vector<png_bytep> rows_;
};

}  // namespace

StoredImage decode_png(std::string_view bytes, const std::string& source) {
  return PngDecoder(bytes).decode(source);
}

}  // namespace starling
