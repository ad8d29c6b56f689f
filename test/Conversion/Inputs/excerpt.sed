# Turns the block of MLIR in some Markdown into checks, in which `...` is any text.
/^```mlir$/,/^```$/!d
/^```/d
/^ *\.\.\.$/d
s/[[{]/{{[&]}}/g
s/\.\.\./{{.*}}/g
s/^/CHECK: /
