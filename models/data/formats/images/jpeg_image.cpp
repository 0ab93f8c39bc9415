#include <array>
#include <csetjmp>
#include <cstdio>
#include "models/data/formats/images/image.h"

// The first of these needs <cstdio>, and the second needs the first.
#include <jpeglib.h>

#include <jerror.h>

namespace starling {
namespace {

/// libjpeg reports a fault by a long jump, so all that needs destroying is a member here.
class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = fail_if_pixels_are_lost;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  StoredImage decode(std::string_view bytes, const std::string& source) {
    if (setjmp(on_fault_) != 0)
      throw InputError({source}, std::string("cannot read this JPEG image: ") + fault_.data());
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
    jpeg_read_header(&jpeg_, TRUE);
    require_modest_image(jpeg_.image_height, jpeg_.image_width, source);
    keep_metadata();
    jpeg_start_decompress(&jpeg_);
    Image& image = stored_.image;
    image.channels = jpeg_.output_components;
    image.height = static_cast<int>(jpeg_.output_height);
    image.width = static_cast<int>(jpeg_.output_width);
    if (jpeg_.out_color_space == JCS_UNKNOWN)
      throw InputError({source}, "this JPEG image is neither grey, RGB nor CMYK");
    const std::size_t row_bytes = std::size_t{jpeg_.output_width} * image.channels;
    image.pixels.resize(row_bytes * image.height);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = &image.pixels[jpeg_.output_scanline * row_bytes];
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    if (jpeg_.out_color_space == JCS_CMYK) turn_inks_to_rgb();
    return std::move(stored_);
  }

 private:
  static void fail(j_common_ptr jpeg) {
    auto* decoder = static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, decoder->fault_.data());
    std::longjmp(decoder->on_fault_, 1);
  }

  /// libjpeg only warns of a file that is cut short or corrupt, and makes up the rest.
  static void fail_if_pixels_are_lost(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                             code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !is_harmless) fail(jpeg);
  }

  void keep_metadata() {
    constexpr std::string_view kXmpMark("http://ns.adobe.com/xap/1.0/\0", 29);
    constexpr std::string_view kMark("Exif\0\0", 6);
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (stored_.exif.empty() && data.starts_with(kMark)) stored_.exif = data.substr(kMark.size());
      if (data.starts_with(kXmpMark)) stored_.xmp = data.substr(kXmpMark.size());
    }
  }

  /// The inks are stored inverted, as Photoshop began to.
  void turn_inks_to_rgb() {
    std::vector<std::uint8_t>& pixels = stored_.image.pixels;
    std::size_t kept = 0;
    for (std::size_t at = 0; at < pixels.size(); at += 4) {
      const int light = pixels[at + 3];
      for (std::size_t ink = 0; ink < 3; ++ink)
        pixels[kept++] = static_cast<std::uint8_t>(((pixels[at + ink] * light) + 127) / 255);
    }
    pixels.resize(kept);
    stored_.image.channels = 3;
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_fault_{};
  std::array<char, JMSG_LENGTH_MAX> fault_{};
  StoredImage stored_;
};

}  // namespace

StoredImage decode_jpeg(std::string_view bytes, const std::string& source) {
  return JpegDecoder().decode(bytes, source);
}

}  // namespace starling
