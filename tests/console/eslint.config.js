import js from "@eslint/js";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment", "srcdoc"];

export default [
  js.configs.recommended,
  // The type checker knows the globals.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-var": "error", "no-eval": "error" } },
  {
    files: ["src/serve/console/**"],
    rules: {
      "no-console": "error",
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Draw with dom.js." }))],
    },
  },
];
