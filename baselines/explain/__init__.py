"""What the models look at: SHAP summaries, concept audits and single cases."""
