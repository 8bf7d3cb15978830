import typescript from "typescript-eslint";

export default typescript.config({ ignores: ["dist", "test", "*.js"] }, typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
  // Workers lack these.
  rules: { "no-restricted-globals": ["error", "process", "Buffer", "global", "require", "setImmediate"] },
});
