#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libswscale/swscale.h>
}

#include <memory>

#include "base/library_function.h"

#define BOXKILN_STREAMS_HAVE_SIDE_DATA (LIBAVCODEC_VERSION_MAJOR < 61)

namespace boxkiln::ffmpeg {

/// The libraries of the major version whose headers we were built with: the layout of their structs differs.
struct Api {
  /// An empty `folder` stands for the loader's path.
  explicit Api(std::string folder) : folder(std::move(folder)) {}
  SharedLibrary load(const std::string& name, int major) const;

  std::string folder;
  SharedLibrary util = load("avutil", LIBAVUTIL_VERSION_MAJOR);
  SharedLibrary codec = load("avcodec", LIBAVCODEC_VERSION_MAJOR);
  SharedLibrary format = load("avformat", LIBAVFORMAT_VERSION_MAJOR);
  SharedLibrary scale = load("swscale", LIBSWSCALE_VERSION_MAJOR);

  BOXKILN_FUNCTION(util, av_dict_free);
  BOXKILN_FUNCTION(util, av_dict_set);
  BOXKILN_FUNCTION(util, av_frame_alloc);
  BOXKILN_FUNCTION(util, av_frame_free);
  BOXKILN_FUNCTION(util, av_frame_get_buffer);
  BOXKILN_FUNCTION(util, av_frame_get_side_data);
  BOXKILN_FUNCTION(util, av_log_set_callback);
  BOXKILN_FUNCTION(util, av_opt_get_int);
  BOXKILN_FUNCTION(util, av_opt_set);
  BOXKILN_FUNCTION(util, av_opt_set_int);
  BOXKILN_FUNCTION(util, av_strerror);
  BOXKILN_FUNCTION(util, av_version_info);

  BOXKILN_FUNCTION(codec, av_new_packet);
  BOXKILN_FUNCTION(codec, av_packet_alloc);
  BOXKILN_FUNCTION(codec, av_packet_copy_props);
  BOXKILN_FUNCTION(codec, av_packet_free);
  BOXKILN_FUNCTION(codec, av_packet_rescale_ts);
  BOXKILN_FUNCTION(codec, avcodec_alloc_context3);
  BOXKILN_FUNCTION(codec, avcodec_find_decoder);
  BOXKILN_FUNCTION(codec, avcodec_find_encoder_by_name);
  BOXKILN_FUNCTION(codec, avcodec_flush_buffers);
  BOXKILN_FUNCTION(codec, avcodec_free_context);
  BOXKILN_FUNCTION(codec, avcodec_get_class);
  BOXKILN_FUNCTION(codec, avcodec_get_name);
  BOXKILN_FUNCTION(codec, avcodec_open2);
  BOXKILN_FUNCTION(codec, avcodec_parameters_from_context);
  BOXKILN_FUNCTION(codec, avcodec_parameters_to_context);
  BOXKILN_FUNCTION(codec, avcodec_receive_frame);
  BOXKILN_FUNCTION(codec, avcodec_receive_packet);
  BOXKILN_FUNCTION(codec, avcodec_send_frame);
  BOXKILN_FUNCTION(codec, avcodec_send_packet);

  BOXKILN_FUNCTION(format, av_find_best_stream);
  BOXKILN_FUNCTION(format, av_find_input_format);
  BOXKILN_FUNCTION(format, av_guess_frame_rate);
  BOXKILN_FUNCTION(format, av_read_frame);
  BOXKILN_FUNCTION(format, av_seek_frame);
  BOXKILN_FUNCTION(format, av_write_frame);
  BOXKILN_FUNCTION(format, av_write_trailer);
  BOXKILN_FUNCTION(format, avformat_alloc_context);
  BOXKILN_FUNCTION(format, avformat_alloc_output_context2);
  BOXKILN_FUNCTION(format, avformat_close_input);
  BOXKILN_FUNCTION(format, avformat_find_stream_info);
  BOXKILN_FUNCTION(format, avformat_free_context);
  BOXKILN_FUNCTION(format, avformat_index_get_entries_count);
  BOXKILN_FUNCTION(format, avformat_index_get_entry);
  BOXKILN_FUNCTION(format, avformat_network_init);
  BOXKILN_FUNCTION(format, avformat_new_stream);
  BOXKILN_FUNCTION(format, avformat_open_input);
  BOXKILN_FUNCTION(format, avformat_write_header);
  BOXKILN_FUNCTION(format, avio_closep);
  BOXKILN_FUNCTION(format, avio_open);
  BOXKILN_FUNCTION(format, avio_size);
#if BOXKILN_STREAMS_HAVE_SIDE_DATA
  using GetSideData = std::uint8_t*(const AVStream*, AVPacketSideDataType, std::size_t*);
  GetSideData* av_stream_get_side_data = format.function<GetSideData>("av_stream_get_side_data");
#endif

  BOXKILN_FUNCTION(scale, sws_alloc_context);
  BOXKILN_FUNCTION(scale, sws_freeContext);
  BOXKILN_FUNCTION(scale, sws_getCoefficients);
  BOXKILN_FUNCTION(scale, sws_init_context);
  BOXKILN_FUNCTION(scale, sws_scale);
  BOXKILN_FUNCTION(scale, sws_setColorspaceDetails);
};

/// Loads FFmpeg on first use.
const Api& av();

/// Loads libavdevice, which brings far more with it than the rest, and so is kept for cameras.
const AVInputFormat* v4l2_format();

std::string error_text(int code);

struct Release {
  void operator()(AVFrame* frame) const { av().av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av().av_packet_free(&packet); }
  void operator()(AVCodecContext* context) const { av().avcodec_free_context(&context); }
  void operator()(SwsContext* context) const { av().sws_freeContext(context); }
};

template <class Object>
using Owned = std::unique_ptr<Object, Release>;

template <class Object>
Object* allocated(Object* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

Owned<AVPacket> new_packet();
Owned<AVFrame> new_frame();
/// With rows padded as FFmpeg's vector code needs.
Owned<AVFrame> new_frame(AVPixelFormat format, int width, int height);

}  // namespace boxkiln::ffmpeg
