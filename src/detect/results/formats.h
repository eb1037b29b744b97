#pragma once

#include "detect/pipeline/item.h"

// One picture's or frame's results, as the lines of each format.
namespace boxkiln::stream {

/// In quotes, and in ASCII. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view words);

std::string json_line(const Item& item);

inline constexpr std::string_view kCsvHeading =
    "source,frame,time,width,height,class,label,score,x1,y1,x2,y2\n";
std::string csv_lines(const Item& item);

std::string yolo_lines(const Item& item);

/// The rest of the picture's entry after its id, and then the same for each box.
std::string coco_lines(const Item& item);

}  // namespace boxkiln::stream
