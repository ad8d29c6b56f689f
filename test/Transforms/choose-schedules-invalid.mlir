// RUN: trt-opt %s --split-input-file --trt-choose-schedules --verify-diagnostics

// expected-error @below {{expected kernel.costs to map names from Costs.def to positive floats}}
func.func @unknown_name() attributes {kernel.costs = {warpSpeed = 9.0}} {
  return
}

// -----

// expected-error @below {{to positive floats}}
func.func @zero() attributes {kernel.costs = {copyRate = 0.0}} {
  return
}

// -----

// expected-error @below {{to positive floats}}
func.func @integer() attributes {kernel.costs = {copyRate = 64}} {
  return
}

// -----

// expected-error @below {{to positive floats}}
func.func @no_dictionary() attributes {kernel.costs = 64.0} {
  return
}
