//===- PluginAdapters.h - Python's plugins behind Plugin.h ------*- C++ -*-===//
//
// Plugins derive from several classes at once, which nanobind's cannot. So
// those are plain Python, in _plugins.py, and an adapter calls each object.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_PYTHON_PLUGINADAPTERS_H
#define TRT_PYTHON_PLUGINADAPTERS_H

#include "Bindings.h"
#include "trt/Plugin.h"

namespace trt::python {

/// The caller owns these, and they keep `object` alive. If `isOwner`, they call
/// its `destroy` in the end.
IPluginV2 *adaptPluginV2(nb::object object, bool isOwner);
IPluginV3 *adaptPluginV3(nb::object object, bool isOwner);
IPluginCreatorInterface *adaptCreator(nb::object object);

} // namespace trt::python

#endif // TRT_PYTHON_PLUGINADAPTERS_H
