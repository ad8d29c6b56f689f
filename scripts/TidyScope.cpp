//===- TidyScope.cpp - Keeps clang-tidy out of upstream's headers ---------===//
//
// The first check that asks for a node's parent makes Clang map the parents of
// the whole syntax tree. With MLIR's headers in it, that is most of the time of
// a run. This plugin, which tidy.py builds and loads, narrows the tree to the
// declarations that findings are reported in, as clangd does.
//
//===----------------------------------------------------------------------===//

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {

struct Narrower : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> own;
    for (Decl *decl : context.getTranslationUnitDecl()->noload_decls())
      if (SourceLocation place = decl->getLocation();
          place.isValid() &&
          !context.getSourceManager().isInSystemHeader(place))
        own.push_back(decl);
    context.setTraversalScope(own);
  }
};

struct Plugin : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<Narrower>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

} // namespace

static FrontendPluginRegistry::Add<Plugin> registration("trt-scope", "");
