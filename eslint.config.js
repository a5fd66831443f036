import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  {
    files: ["crates/viewer/web/**/*.js"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]",
          message: "Text from a profiled program must never be parsed as markup.",
        },
        { selector: "MemberExpression[property.name='forEach']", message: "Write a `for` loop." },
        { selector: "SequenceExpression", message: "Write a statement for each effect." },
      ],
    },
  },
  { files: ["crates/viewer/browser/*.js", "tools/*.cjs"], languageOptions: { globals: globals.node } },
];
