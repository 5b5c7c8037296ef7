"""What is asked: questions, answers, models, studies and cases."""
