import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  {
    files: ["crates/viewer/web/*.js"],
    rules: {
      // Text from a profiled program must never be parsed as markup.
      "no-restricted-syntax": ["error", "Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]"],
    },
  },
  { files: ["crates/viewer/browser/*.js", "tools/*.cjs"], languageOptions: { globals: globals.node } },
];
