// Stands in for this folder when PLAIT_IMAGES is off.
#include "base/error.h"
#include "image/codecs/codec.h"

namespace plait::image {

const Codec& codec_for(Format) {
  fail("this build of plait reads no images, since it was made with PLAIT_IMAGES off");
}

}  // namespace plait::image
