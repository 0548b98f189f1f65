import js from "@eslint/js";
import ts from "typescript-eslint";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "html"].map((property) => ({
  property,
  message: "Names from the watched program must stay text: build elements with dom.ts.",
}));

export default ts.config(js.configs.recommended, ts.configs.strictTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    "no-restricted-properties": ["error", ...markup],
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
  },
});
